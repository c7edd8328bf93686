---
# ansible-playbook site.yml -e @examples/autoscale.yml
gpu_metrics_install: true  # Only where the cluster has no monitoring.
gpu_autoscale_workloads:
  - name: inference
    namespace: serving
    max_replicas: 3
    target: 60
