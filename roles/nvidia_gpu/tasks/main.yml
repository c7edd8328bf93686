---
- name: Install the NVIDIA GPU operator and configure the GPUs
  gpuready.cluster.nvidia_gpu:
    version: "{{ nvidia_gpu_version | default(omit) }}"
    namespace: "{{ nvidia_gpu_namespace | default(omit) }}"
    values: "{{ nvidia_gpu_values | default(omit) }}"
    tolerations: "{{ nvidia_gpu_tolerations | default(omit) }}"
    wait: "{{ nvidia_gpu_wait | default(omit) }}"
    driver_enabled: "{{ nvidia_gpu_driver_enabled | default(omit) }}"
    driver_version: "{{ nvidia_gpu_driver_version | default(omit) }}"
    toolkit_enabled: "{{ nvidia_gpu_toolkit_enabled | default(omit) }}"
    exporter_enabled: "{{ nvidia_gpu_exporter_enabled | default(omit) }}"
    counters_file: "{{ nvidia_gpu_counters_file | default(omit) }}"
    mig_strategy: "{{ nvidia_gpu_mig_strategy | default(omit) }}"
    pools: "{{ nvidia_gpu_pools | default(omit) }}"
  register: __nvidia_gpu_result
