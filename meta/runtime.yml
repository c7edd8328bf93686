---
requires_ansible: ">=2.16.0"
action_groups:
  kubernetes:
    - amd_gpu
    - cluster_info
    - ddp_probe
    - gpu_autoscale
    - gpu_metrics
    - gpu_metrics_info
    - gpu_patrol
    - gpu_rollout
    - log_info
    - nfd
    - nvidia_gpu
    - plan_info
    - preflight
    - rdma_network
    - readiness_info
    - removal
    - support_bundle
