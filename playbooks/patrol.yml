---
- name: Keep a busy cluster proven
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Leave no old verdict
      gpuready.cluster.stale_reports:
        beside_the_probe: gpu_patrol
      tags: [gpu_patrol]

    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [ddp_probe, gpu_patrol]
        acts_on: "{{ ddp_probe_launcher | default('kubernetes', true) }}"
        playbook_tags: [gpu_patrol]
      tags: [always]

    - name: The patrol
      ansible.builtin.import_role:
        name: gpuready.cluster.gpu_patrol
        rolespec_validate: false
      tags: [gpu_patrol]
