---
- name: Write the probe as one file, for use inside a job
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        playbook_tags: []
      tags: [always]

    - name: Write ddp_probe.pyz
      gpuready.cluster.standalone_probe:
