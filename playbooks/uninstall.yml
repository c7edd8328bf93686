---
- name: Remove what this collection installed
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        acts_on: kubernetes
        strict: true
        playbook_tags: []
      tags: [always]

    - name: Remove what is ours
      gpuready.cluster.removal:
