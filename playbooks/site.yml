---
- name: Bring up the GPU cluster and prove it
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  vars:
    __gpuready_plan: "{{ __gpuready_second_plan if __gpuready_second_plan.idle is defined else __gpuready_first_plan }}"
    __gpuready_changed: "{{ __gpuready_first_plan.will_change or __gpuready_plan.will_change }}"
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
        roles: [ddp_probe]
        components: true
        acts_on: kubernetes
        playbook_tags: [ddp_probe]
      tags: [always]

    - name: Detect the GPUs, and judge every change before the first is made
      gpuready.cluster.plan_info:
      register: __gpuready_first_plan
      tags: [always]

    - name: Converge, and wait until the GPUs are usable
      ansible.builtin.include_tasks: tasks/converge.yml
      when: not __gpuready_first_plan.done
      tags: [always]

    - name: The probe
      ansible.builtin.import_role:
        name: gpuready.cluster.ddp_probe
        rolespec_validate: false
      vars:
        ddp_probe_known_findings: "{{ __gpuready_readiness.findings | default([]) }}"
        ddp_probe_known_scans: "{{ __gpuready_plan.scans if __gpuready_plan.ready else [] }}"
        ddp_probe_pass_if_all_busy: "{{ not __gpuready_changed | bool }}"
      tags: [ddp_probe]

    - name: Fail on the faults found on the way
      ansible.builtin.fail:
        msg: "{{ [__gpuready_readiness.summary | default(''), __gpuready_broken | default('')] | select | join('\n') }}"
      when: __gpuready_readiness.findings | default([]) | length > 0 or __gpuready_broken is defined
      tags: [always]
