---
- name: Prove that training works, or name the node at fault
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Leave no old verdict
      gpuready.cluster.stale_reports:
      tags: [ddp_probe]

    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [ddp_probe]
        acts_on: "{{ ddp_probe_launcher | default('kubernetes', true) }}"
        playbook_tags: [ddp_probe]
      tags: [always]

    - name: The probe
      ansible.builtin.import_role:
        name: gpuready.cluster.ddp_probe
        rolespec_validate: false
      tags: [ddp_probe]
