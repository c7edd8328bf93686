---
- name: Install Node Feature Discovery and wait for its scan
  gpuready.cluster.nfd:
    version: "{{ nfd_version | default(omit) }}"
    namespace: "{{ nfd_namespace | default(omit) }}"
    values: "{{ nfd_values | default(omit) }}"
    wait: "{{ nfd_wait | default(omit) }}"
  register: __nfd_result
