---
- name: List the charts and images to mirror
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
    - name: Render the charts
      gpuready.cluster.mirror_info:
      register: __gpuready_mirror

    - name: Show the list
      ansible.builtin.debug:
        msg:
          charts: "{{ __gpuready_mirror.charts }}"
          images: "{{ __gpuready_mirror.images | items2dict('source', 'target') }}"
