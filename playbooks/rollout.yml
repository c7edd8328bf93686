---
- name: Roll a change through the GPU nodes
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Leave no old verdict
      gpuready.cluster.stale_reports:
        beside_the_probe: gpu_rollout
      tags: [gpu_rollout]

    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [ddp_probe, gpu_rollout]
        acts_on: kubernetes
        playbook_tags: [gpu_rollout]
      tags: [always]

    - name: The rollout
      ansible.builtin.import_role:
        name: gpuready.cluster.gpu_rollout
        rolespec_validate: false
      tags: [gpu_rollout]
