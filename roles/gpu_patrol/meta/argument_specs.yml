---
# Written by `make specs` from plugins/modules/gpu_patrol.py, which holds the defaults.
argument_specs:
  main:
    short_description: Probe the idle nodes whose turn it is, and keep each node's history
    description:
      - Each run probes the idle nodes that were proven longest ago, on Kubernetes or Slurm, with the play's C(ddp_probe_*)
        variables. It holds each node to its own history, and gives way to any job.
      - It sets the node condition C(GpuProven), and gives Prometheus its series and alerts.
      - Writes C(gpu_patrol.json) and C(gpu_patrol.html) on the controller. With C(--check) it says which nodes
        it would probe.
    options:
      gpu_patrol_node_count:
        description:
          - The most nodes whose turn it is in one run. The default is a quarter of the nodes, and at least 16.
          - Up to as many again that failed or are in quarantine are tried beside them.
        type: int
      gpu_patrol_max_age:
        description: A node that has not been proven for this long is overdue. A time with its unit.
        type: str
        default: 7d
      gpu_patrol_max_silence:
        description: The alert C(GpuPatrolStopped) fires when no patrol has run for this long.
        type: str
        default: 50h
      gpu_patrol_reset:
        description: Nodes that start a new history in this run, or V(all).
        type: list
        elements: str
        default: []
      gpu_patrol_namespace:
        description: On Kubernetes, the namespace of the history. The default is the probe's.
        type: str
      gpu_patrol_dir:
        description: On Slurm, the folder of the history, on the host where the task runs.
        type: str
        default: ~/.local/state/gpuready/patrol
      gpu_patrol_textfile:
        description:
          - On Slurm, the file for node-exporter's text file collector. The default is C(gpu_patrol.prom) in O(gpu_patrol_dir).
        type: str
