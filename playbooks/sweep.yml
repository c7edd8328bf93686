---
- name: Run a benchmark sweep on Slurm
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        roles: [slurm_sweep]
      tags: [always]

    - name: The sweep
      ansible.builtin.import_role:
        name: gpuready.cluster.slurm_sweep
        rolespec_validate: false
      tags: [slurm_sweep]
