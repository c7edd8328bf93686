---
- name: Bring up the GPU cluster and prove it
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  vars:
    __gpuready_roles: [nfd, amd_gpu, nvidia_gpu, rdma_network, gpu_metrics, gpu_autoscale, ddp_probe]
    __gpuready_plan: "{{ __gpuready_second_plan if 'idle' in __gpuready_second_plan else __gpuready_first_plan }}"
    __gpuready_results:
      - "{{ __nfd_result | default({}) }}"
      - "{{ __amd_gpu_result | default({}) }}"
      - "{{ __nvidia_gpu_result | default({}) }}"
      - "{{ __rdma_network_result | default({}) }}"
      - "{{ __gpu_metrics_result | default({}) }}"
      - "{{ __gpu_autoscale_result | default({}) }}"
    __gpuready_changed: "{{ __gpuready_results | select('changed') | list != [] }}"
    # The installs run side by side, and one task waits for them all.
    amd_gpu_wait: false
    nvidia_gpu_wait: false
    rdma_network_wait: false
  tasks:
    - name: Leave no old verdict
      gpuready.cluster.stale_reports:
      tags: [ddp_probe]

    # This checks more than the roles' own argument specs do, so those are switched off below.
    - name: Check every role's variables
      gpuready.cluster.preflight:
        roles: "{{ __gpuready_roles }}"
        acts_on: kubernetes
        playbook_tags: "{{ __gpuready_roles }}"
      tags: [always]

    - name: Detect the GPUs, and judge every change before the first is made
      gpuready.cluster.plan_info:
      register: __gpuready_first_plan
      tags: [always]

    - name: Node Feature Discovery
      ansible.builtin.import_role:
        name: gpuready.cluster.nfd
        rolespec_validate: false
      when: "'nfd' not in __gpuready_first_plan.idle"
      tags: [nfd]

    - name: Plan again with what NFD has found
      gpuready.cluster.plan_info:
      register: __gpuready_second_plan
      when: __nfd_result is defined and __nfd_result is not skipped and not ansible_check_mode
      tags: [always]

    - name: AMD GPUs
      ansible.builtin.import_role:
        name: gpuready.cluster.amd_gpu
        rolespec_validate: false
      when: "'amd_gpu' not in __gpuready_plan.idle"
      tags: [amd_gpu]

    - name: NVIDIA GPUs
      ansible.builtin.import_role:
        name: gpuready.cluster.nvidia_gpu
        rolespec_validate: false
      when: "'nvidia_gpu' not in __gpuready_plan.idle"
      tags: [nvidia_gpu]

    - name: RDMA
      ansible.builtin.import_role:
        name: gpuready.cluster.rdma_network
        rolespec_validate: false
      when: "'rdma_network' not in __gpuready_plan.idle"
      tags: [rdma_network]

    - name: Wait until the GPUs are usable
      gpuready.cluster.readiness_info:
        after_change: "{{ __gpuready_changed }}"
      register: __gpuready_readiness
      when: not __gpuready_plan.ready or __gpuready_changed | bool
      tags: [always]

    # Broken metrics fail the play too, but only after the probe has said whether training works.
    - name: Metrics and autoscaling
      block:
        - name: Metrics
          ansible.builtin.import_role:
            name: gpuready.cluster.gpu_metrics
            rolespec_validate: false
          when: "'gpu_metrics' not in __gpuready_plan.idle"
          tags: [gpu_metrics]

        - name: Autoscaling
          ansible.builtin.import_role:
            name: gpuready.cluster.gpu_autoscale
            rolespec_validate: false
          when: "'gpu_autoscale' not in __gpuready_plan.idle"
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
      vars:
        ddp_probe_known_findings: "{{ __gpuready_readiness.findings | default([]) }}"
        ddp_probe_known_scans: "{{ __gpuready_plan.scans if __gpuready_readiness is skipped else [] }}"
        ddp_probe_pass_if_all_busy: "{{ not __gpuready_changed | bool }}"
      tags: [ddp_probe]

    - name: Fail on the faults found on the way
      ansible.builtin.fail:
        msg: "{{ [__gpuready_readiness.summary | default(''), __gpuready_broken | default('')] | select | join('\n') }}"
      when: __gpuready_readiness.findings | default([]) | length > 0 or __gpuready_broken is defined
      tags: [always]
