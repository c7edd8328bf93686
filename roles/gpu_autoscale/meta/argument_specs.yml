---
# Written by `make specs` from plugins/modules/gpu_autoscale.py, which holds the defaults.
argument_specs:
  main:
    short_description: Scale workloads on their pods' GPU use
    description:
      - Installs prometheus-adapter with explicit rules, and gives each workload an HPA. The version, namespace
        and values are the adapter chart's. It needs the series of M(gpuready.cluster.gpu_metrics).
      - If someone else serves the custom metrics API, that is left alone, and the rules that it needs are printed.
      - A workload that requests no GPU, or that has another autoscaler, is refused.
    options:
      gpu_autoscale_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      gpu_autoscale_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      gpu_autoscale_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      gpu_autoscale_workloads:
        description:
          - The workloads to scale.
          - Once it was set, a run without it is refused. V([]) removes what it made.
        type: list
        elements: dict
        options:
          name:
            description: Name of the workload.
            type: str
            required: true
          namespace:
            description: Its namespace.
            type: str
            default: default
          kind:
            description: Its kind.
            type: str
            choices:
              - Deployment
              - StatefulSet
            default: Deployment
          min_replicas:
            description: The fewest replicas.
            type: int
            default: 1
          max_replicas:
            description: The most replicas.
            type: int
            required: true
          metric:
            description: What to scale on.
            type: str
            choices:
              - gpu_utilization
              - gpu_memory_used_bytes
              - gpu_power_watts
            default: gpu_utilization
          target:
            description: The average for a pod to keep to, such as V(70) percent or V(40Gi).
            type: str
            default: '70'
          behavior:
            description: The HPA's C(behavior), which limits how fast it scales.
            type: dict
      gpu_autoscale_window:
        description: Seconds over which a pod's metric is averaged. It must hold at least two of the metrics' intervals.
        type: int
        default: 120
      gpu_autoscale_prometheus_url:
        description: Where the adapter asks. The default is the Service of the server that was found.
        type: str
      gpu_autoscale_wait:
        description: Wait until each HPA is scaling, and name the broken hop if it is not.
        type: bool
        default: true
