---
- name: Collect the GPUs' metrics, and prove that they arrive
  gpuready.cluster.gpu_metrics:
    version: "{{ gpu_metrics_version | default(omit) }}"
    namespace: "{{ gpu_metrics_namespace | default(omit) }}"
    values: "{{ gpu_metrics_values | default(omit) }}"
    enabled: "{{ gpu_metrics_enabled | default(omit) }}"
    install: "{{ gpu_metrics_install | default(omit) }}"
    interval: "{{ gpu_metrics_interval | default(omit) }}"
    alerts: "{{ gpu_metrics_alerts | default(omit) }}"
    wait: "{{ gpu_metrics_wait | default(omit) }}"
  register: __gpu_metrics_result
