---
- name: Collect a support bundle
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
    - name: Collect the components' objects and logs
      gpuready.cluster.support_bundle:
        path: "{{ gpuready_report_dir | default('reports', true) }}"
      register: __gpuready_bundle

    - name: Say where they are
      ansible.builtin.debug:
        msg: "{{ __gpuready_bundle.path }}"
