---
- name: Scale workloads on GPU use, and prove each hop
  gpuready.cluster.gpu_autoscale:
    version: "{{ gpu_autoscale_version | default(omit) }}"
    namespace: "{{ gpu_autoscale_namespace | default(omit) }}"
    values: "{{ gpu_autoscale_values | default(omit) }}"
    workloads: "{{ gpu_autoscale_workloads | default(omit) }}"
    window: "{{ gpu_autoscale_window | default(omit) }}"
    prometheus_url: "{{ gpu_autoscale_prometheus_url | default(omit) }}"
    wait: "{{ gpu_autoscale_wait | default(omit) }}"
  register: __gpu_autoscale_result
