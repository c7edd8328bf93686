---
- name: Probe the idle nodes whose turn it is, and keep each node's history
  gpuready.cluster.gpu_patrol:
    node_count: "{{ gpu_patrol_node_count | default(omit) }}"
    max_age: "{{ gpu_patrol_max_age | default(omit) }}"
    max_silence: "{{ gpu_patrol_max_silence | default(omit) }}"
    reset: "{{ gpu_patrol_reset | default(omit) }}"
    namespace: "{{ gpu_patrol_namespace | default(omit) }}"
    dir: "{{ gpu_patrol_dir | default(omit) }}"
    textfile: "{{ gpu_patrol_textfile | default(omit) }}"
    fail: false
  register: __gpu_patrol_result

- name: Publish the result as an AWX artifact
  ansible.builtin.set_stats:
    data:
      gpu_patrol: "{{ ansible_facts.gpu_patrol }}"
    aggregate: false
  when: __gpu_patrol_result is not skipped

- name: Fail on a fault
  ansible.builtin.fail:
    msg: "{{ __gpu_patrol_result.msg }}"
  when:
    - __gpu_patrol_result is not skipped
    - not __gpu_patrol_result.succeeded
