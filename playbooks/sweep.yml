---
- name: Run a benchmark sweep on Slurm
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [slurm_sweep]
        acts_on: slurm
        playbook_tags: [slurm_sweep]
      tags: [always]

    - name: The sweep
      ansible.builtin.import_role:
        name: gpuready.cluster.slurm_sweep
        rolespec_validate: false
      tags: [slurm_sweep]
