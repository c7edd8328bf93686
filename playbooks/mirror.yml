---
- name: List the charts and images to mirror
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        playbook_tags: []
      tags: [always]

    - name: Render the charts
      gpuready.cluster.mirror_info:
      register: __gpuready_mirror

    - name: Show the list
      ansible.builtin.debug:
        msg:
          charts: "{{ __gpuready_mirror.charts }}"
          images: "{{ __gpuready_mirror.images | items2dict('source', 'target') }}"
