---
- name: Prove that training works, or name the node at fault
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [ddp_probe]
      tags: [always]

    - name: The probe
      ansible.builtin.import_role:
        name: gpuready.cluster.ddp_probe
        rolespec_validate: false
      tags: [ddp_probe]
