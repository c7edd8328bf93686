---
- name: Bring up the GPU cluster and prove it
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  vars:
    __gpuready_vendors: "{{ __gpuready_preflight.vendors or __gpuready_cluster.vendors }}"
    __gpuready_unchanged: "{{ [__nfd_result | default({}), __amd_gpu_result | default({})] | select('changed') | list == [] }}"
    # The installs run side by side, and one task waits for them all.
    amd_gpu_wait: false
  tasks:
    # This checks more than the roles' own argument specs do, so those are switched off below.
    - name: Check every role's variables before anything is written
      gpuready.cluster.preflight:
        roles: [nfd, amd_gpu, ddp_probe]
      register: __gpuready_preflight
      tags: [always]

    - name: Node Feature Discovery
      ansible.builtin.import_role:
        name: gpuready.cluster.nfd
        rolespec_validate: false
      tags: [nfd]

    - name: Detect the GPUs
      gpuready.cluster.cluster_info:
      register: __gpuready_cluster
      tags: [always]

    - name: AMD GPUs
      ansible.builtin.import_role:
        name: gpuready.cluster.amd_gpu
        rolespec_validate: false
      when: "'amd' in __gpuready_vendors or (amd_gpu_extra_pci_ids | default([]) | length > 0)"
      tags: [amd_gpu]

    - name: Wait until the GPUs are usable
      gpuready.cluster.readiness_info:
      register: __gpuready_readiness
      tags: [always]

    - name: The probe
      ansible.builtin.import_role:
        name: gpuready.cluster.ddp_probe
        rolespec_validate: false
      tags: [ddp_probe]

    - name: Fail if some nodes cannot be used
      ansible.builtin.fail:
        msg: "Some nodes cannot be used:\n{{ __gpuready_readiness.summary }}"
      when: __gpuready_readiness.findings | length > 0
      tags: [always]
