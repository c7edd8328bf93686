---
- name: Remove what this collection installed
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
    - name: Remove what is ours
      gpuready.cluster.removal:
