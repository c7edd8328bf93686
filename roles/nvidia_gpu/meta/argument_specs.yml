---
# Written by `make specs` from plugins/modules/nvidia_gpu.py, which holds the defaults.
argument_specs:
  main:
    short_description: Install the NVIDIA GPU operator and make the GPUs allocatable
    description:
      - Installs the operator and its ClusterPolicy with what the distribution needs, and sets MIG and time-slicing
        by pool.
      - On OpenShift the values are merged into the ClusterPolicy's spec, which spells them as the chart does.
      - An operator, ClusterPolicy or device plugin that someone else installed is used as it is.
    options:
      nvidia_gpu_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      nvidia_gpu_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      nvidia_gpu_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      nvidia_gpu_tolerations:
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
      nvidia_gpu_wait:
        description: Wait until the result is usable, and fail if it is not on some node.
        type: bool
        default: true
      nvidia_gpu_driver_enabled:
        description: Let the operator install the driver. The default is yes, unless a node had one at the first
          install.
        type: bool
      nvidia_gpu_driver_version:
        description:
          - Version of the driver that the operator installs. On nodes with a driver of their own it needs O(nvidia_gpu_driver_enabled).
          - Without it, a version that was set stays. With V(none), and at first, it is that of the operator's release.
        type: str
      nvidia_gpu_toolkit_enabled:
        description: Let the operator install the container toolkit. The default is yes, unless the nodes' image
          has it.
        type: bool
      nvidia_gpu_exporter_enabled:
        description: Run dcgm-exporter.
        type: bool
        default: true
      nvidia_gpu_counters_file:
        description:
          - A DCGM counters file on the controller, of at most 1 MiB. It replaces the exporter's own list.
          - Once it was set, a run without it is refused. V(none) removes what it made.
        type: str
      nvidia_gpu_mig_strategy:
        description: The default is V(single), or V(mixed) where a pool's profile cuts GPUs into unlike parts.
        type: str
        choices:
          - single
          - mixed
      nvidia_gpu_pools:
        description:
          - Node pools that share their GPUs. No node may be in two. A node that joins later needs another run.
          - Once it was set, a run without it is refused. V([]) removes what it made.
        type: list
        elements: dict
        options:
          name:
            description: Name of the pool.
            type: str
            required: true
          selector:
            description: Labels of the pool's nodes.
            type: dict
            default: {}
          mig_profile:
            description: A profile of the MIG manager, such as V(all-1g.10gb).
            type: str
          time_slices:
            description: How many pods may share each GPU.
            type: int
            default: 1
