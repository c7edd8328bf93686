---
# Written by `make specs` from plugins/modules/amd_gpu.py, which holds the defaults.
argument_specs:
  main:
    short_description: Install the AMD GPU operator and make the GPUs allocatable
    description:
      - Installs the operator, with cert-manager where its chart needs that, and a NodeFeatureRule for cards that
        upstream's rule lacks. Gives each node pool a DeviceConfig and a checked exporter configuration.
      - A first install on MI50 cards takes chart v1.3.0. Other cards get v1.5.1.
      - An operator, DeviceConfig or device plugin that someone else installed is used as it is.
    options:
      amd_gpu_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      amd_gpu_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      amd_gpu_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      amd_gpu_tolerations:
        description: Tolerations for every operand. The default tolerates every C(NoSchedule) taint.
        type: list
        elements: dict
        default:
          - operator: Exists
            effect: NoSchedule
        options:
          key:
            description: The taint's key.
            type: str
          operator:
            description: How to compare the value.
            type: str
            choices:
              - Exists
              - Equal
          value:
            description: The taint's value.
            type: raw
          effect:
            description: The taint's effect.
            type: str
            choices:
              - NoSchedule
              - PreferNoSchedule
              - NoExecute
          tolerationSeconds:
            description: How long to tolerate C(NoExecute).
            type: int
      amd_gpu_wait:
        description: Wait until the result is usable, and fail if it is not on some node.
        type: bool
        default: true
      amd_gpu_pools:
        description:
          - Node pools, each with a DeviceConfig of its own. No node may be in two.
          - Without any, one DeviceConfig named C(gpus) covers every AMD GPU node.
          - Once it was set, a run without it is refused. V([]) removes what it made.
        type: list
        elements: dict
        options:
          name:
            description: Name of the pool and of its DeviceConfig.
            type: str
            required: true
          selector:
            description: Labels of the pool's nodes.
            type: dict
            default: {}
          exporter_version:
            description: Overrides the exporter's version for this pool.
            type: str
          driver_version:
            description: Overrides the driver's version for this pool.
            type: str
          spec:
            description: Merged into this pool's DeviceConfig spec, last.
            type: dict
            default: {}
      amd_gpu_spec:
        description:
          - Merged into every DeviceConfig's spec, for fields that have no option here.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      amd_gpu_extra_pci_ids:
        description:
          - PCI device IDs of further AMD cards to treat as GPUs, such as V(73ff).
          - Once it was set, a run without it is refused. V([]) removes what it made.
        type: list
        elements: str
      amd_gpu_device_plugin_version:
        description: Tag of the device plugin and the node labeller. The default is a pin that suits the operator.
        type: str
      amd_gpu_cert_manager_version:
        description: Exact version of cert-manager, where we install it.
        type: str
      amd_gpu_driver_enabled:
        description:
          - Let the operator build and load the amdgpu driver. By default the nodes bring their own.
          - Once it was set, a run without it is refused. V(false) removes what it made.
        type: bool
      amd_gpu_driver_version:
        description: Version of the driver that the operator builds, such as V(30.20.1).
        type: str
      amd_gpu_driver_image:
        description: Repository, without a tag, to which the operator pushes the driver that it builds.
        type: str
      amd_gpu_exporter_enabled:
        description: Run the metrics exporter.
        type: bool
        default: true
      amd_gpu_exporter_version:
        description: Version of the exporter. The default is the operator's, or v1.3.0 in a pool with MI50 cards.
        type: str
      amd_gpu_exporter_config:
        description:
          - The exporter's settings, with the keys of its C(config.json). They are checked against the exporter's
            version.
          - They are merged over the file where one is given. Otherwise they are merged over our defaults, which
            are every field, the pod's labels, the prefix C(amd_), and no profiler.
        type: dict
        default: {}
      amd_gpu_exporter_config_file:
        description: An existing C(config.json) on the controller, of at most 1 MiB.
        type: str
      amd_gpu_test_runner_enabled:
        description:
          - Run AMD's test runner, which tests a GPU that turns unhealthy.
          - Once it was set, a run without it is refused. V(false) removes what it made.
        type: bool
      amd_gpu_partition_profiles:
        description:
          - The partition manager's C(gpu-config-profiles). With any, the manager runs.
          - A node chooses its profile with the label C(dcm.amd.com/gpu-config-profile).
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
