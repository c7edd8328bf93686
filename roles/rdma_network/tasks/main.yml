---
- name: Offer the RDMA adapters to pods
  gpuready.cluster.rdma_network:
    version: "{{ rdma_network_version | default(omit) }}"
    namespace: "{{ rdma_network_namespace | default(omit) }}"
    values: "{{ rdma_network_values | default(omit) }}"
    tolerations: "{{ rdma_network_tolerations | default(omit) }}"
    wait: "{{ rdma_network_wait | default(omit) }}"
    mode: "{{ rdma_network_mode | default(omit) }}"
    interfaces: "{{ rdma_network_interfaces | default(omit) }}"
    subnet: "{{ rdma_network_subnet | default(omit) }}"
    addresses_per_node: "{{ rdma_network_addresses_per_node | default(omit) }}"
    mtu: "{{ rdma_network_mtu | default(omit) }}"
    network_namespace: "{{ rdma_network_network_namespace | default(omit) }}"
    driver_enabled: "{{ rdma_network_driver_enabled | default(omit) }}"
    driver_version: "{{ rdma_network_driver_version | default(omit) }}"
    spec: "{{ rdma_network_spec | default(omit) }}"
  register: __rdma_network_result
