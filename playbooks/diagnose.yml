---
- name: Name the rank, node and cause behind a dead or hung job
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: The diagnosis
      ansible.builtin.import_tasks: tasks/diagnose.yml
