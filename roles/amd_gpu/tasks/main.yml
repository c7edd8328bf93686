---
- name: Install the AMD GPU operator and configure the GPUs
  gpuready.cluster.amd_gpu:
    version: "{{ amd_gpu_version | default(omit) }}"
    namespace: "{{ amd_gpu_namespace | default(omit) }}"
    values: "{{ amd_gpu_values | default(omit) }}"
    tolerations: "{{ amd_gpu_tolerations | default(omit) }}"
    wait: "{{ amd_gpu_wait | default(omit) }}"
    pools: "{{ amd_gpu_pools | default(omit) }}"
    spec: "{{ amd_gpu_spec | default(omit) }}"
    extra_pci_ids: "{{ amd_gpu_extra_pci_ids | default(omit) }}"
    device_plugin_version: "{{ amd_gpu_device_plugin_version | default(omit) }}"
    cert_manager_version: "{{ amd_gpu_cert_manager_version | default(omit) }}"
    driver_enabled: "{{ amd_gpu_driver_enabled | default(omit) }}"
    driver_version: "{{ amd_gpu_driver_version | default(omit) }}"
    driver_image: "{{ amd_gpu_driver_image | default(omit) }}"
    exporter_enabled: "{{ amd_gpu_exporter_enabled | default(omit) }}"
    exporter_version: "{{ amd_gpu_exporter_version | default(omit) }}"
    exporter_config: "{{ amd_gpu_exporter_config | default(omit) }}"
    exporter_config_file: "{{ amd_gpu_exporter_config_file | default(omit) }}"
    test_runner_enabled: "{{ amd_gpu_test_runner_enabled | default(omit) }}"
    partition_profiles: "{{ amd_gpu_partition_profiles | default(omit) }}"
  register: __amd_gpu_result
