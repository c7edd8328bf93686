---
- name: Change drivers and layouts node by node, with the probe as the gate
  gpuready.cluster.gpu_rollout:
    wave: "{{ gpu_rollout_wave | default(omit) }}"
    deadline: "{{ gpu_rollout_deadline | default(omit) }}"
    fail: false
  register: __gpu_rollout_result

- name: Publish the result as an AWX artifact
  ansible.builtin.set_stats:
    data:
      gpu_rollout: "{{ ansible_facts.gpu_rollout }}"
    aggregate: false
  when: not ansible_check_mode

- name: Fail if it has stopped
  ansible.builtin.fail:
    msg: "{{ __gpu_rollout_result.msg }}"
  when: not __gpu_rollout_result.succeeded
