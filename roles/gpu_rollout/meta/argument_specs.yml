---
# Written by `make specs` from plugins/modules/gpu_rollout.py, which holds the defaults.
argument_specs:
  main:
    short_description: Change drivers and layouts node by node, with the probe as the gate
    description:
      - Takes the play's C(amd_gpu_*), C(nvidia_gpu_*), C(rdma_network_*) and C(ddp_probe_*) variables. Each node
        that they change is cordoned, probed, changed, probed again and given back. A node that gets worse is put
        back, and stops it.
      - Its state is in the cluster, so a rerun goes on, and a run with the old variables rolls back.
      - Writes C(gpu_rollout.json) on the controller. With C(--check) it prints the waves.
    options:
      gpu_rollout_wave:
        description: The most nodes that it holds out of service at one time.
        type: int
        default: 2
      gpu_rollout_deadline:
        description:
          - How long after its cordon a node's jobs are evicted, as a time with its unit. Disruption budgets hold.
          - The default is to wait for as long as they run.
        type: str
