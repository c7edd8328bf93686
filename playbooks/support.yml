---
- name: Collect a support bundle
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        acts_on: kubernetes
        playbook_tags: []
      tags: [always]

    - name: Collect the components' objects and logs
      gpuready.cluster.support_bundle:
        path: "{{ gpuready_report_dir | default('reports', true) }}"
      register: __gpuready_bundle

    - name: Say where they are
      ansible.builtin.debug:
        msg: "{{ __gpuready_bundle.path }}"
