---
- name: Bring up the GPU cluster and prove it
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  vars:
    __gpuready_vendors: "{{ __gpuready_preflight.vendors or __gpuready_cluster.vendors }}"
    __gpuready_results:
      - "{{ __nfd_result | default({}) }}"
      - "{{ __amd_gpu_result | default({}) }}"
      - "{{ __nvidia_gpu_result | default({}) }}"
      - "{{ __rdma_network_result | default({}) }}"
      - "{{ __gpu_metrics_result | default({}) }}"
      - "{{ __gpu_autoscale_result | default({}) }}"
    __gpuready_unchanged: "{{ __gpuready_results | select('changed') | list == [] }}"
    # The installs run side by side, and one task waits for them all.
    amd_gpu_wait: false
    nvidia_gpu_wait: false
    rdma_network_wait: false
  tasks:
    # This checks more than the roles' own argument specs do, so those are switched off below.
    - name: Check every role's variables before anything is written
      gpuready.cluster.preflight:
        roles: [nfd, amd_gpu, nvidia_gpu, rdma_network, gpu_metrics, gpu_autoscale, ddp_probe]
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
      when: "'amd' in __gpuready_vendors or 'extra_pci_ids' in __gpuready_preflight.given.amd_gpu"
      tags: [amd_gpu]

    - name: NVIDIA GPUs
      ansible.builtin.import_role:
        name: gpuready.cluster.nvidia_gpu
        rolespec_validate: false
      when: "'nvidia' in __gpuready_vendors"
      tags: [nvidia_gpu]

    - name: RDMA
      ansible.builtin.import_role:
        name: gpuready.cluster.rdma_network
        rolespec_validate: false
      when: __gpuready_cluster.rdma or __gpuready_preflight.given.rdma_network | length > 0
      tags: [rdma_network]

    - name: Wait until the GPUs are usable
      gpuready.cluster.readiness_info:
      register: __gpuready_readiness
      tags: [always]

    # Broken metrics fail the play too, but only after the probe has said whether training works.
    - name: Metrics and autoscaling
      block:
        - name: Metrics
          ansible.builtin.import_role:
            name: gpuready.cluster.gpu_metrics
            rolespec_validate: false
          tags: [gpu_metrics]

        - name: Autoscaling
          ansible.builtin.import_role:
            name: gpuready.cluster.gpu_autoscale
            rolespec_validate: false
          when: "'workloads' in __gpuready_preflight.given.gpu_autoscale or 'metrics-adapter' in __gpuready_cluster.components"
          tags: [gpu_autoscale]
      rescue:
        - name: Keep the failure for the end
          ansible.builtin.set_fact:
            __gpuready_broken: "{{ ansible_failed_result.msg }}"
          tags: [always]

    - name: The probe
      ansible.builtin.import_role:
        name: gpuready.cluster.ddp_probe
        rolespec_validate: false
      tags: [ddp_probe]

    - name: Fail on the faults found on the way
      ansible.builtin.fail:
        msg: "{{ [__gpuready_readiness.summary, __gpuready_broken | default('')] | select | join('\n') }}"
      when: __gpuready_readiness.findings | length > 0 or __gpuready_broken is defined
      tags: [always]
