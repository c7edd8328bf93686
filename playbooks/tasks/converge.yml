---
# The roles of site.yml. Each runs only if the plan has found work for it.
- name: Node Feature Discovery
  ansible.builtin.import_role:
    name: gpuready.cluster.nfd
    rolespec_validate: false
  when: "'nfd' not in __gpuready_first_plan.idle"
  tags: [nfd]

- name: Plan again with what NFD has found
  gpuready.cluster.plan_info:
  register: __gpuready_second_plan
  when: __nfd_result is defined and __nfd_result is not skipped and not ansible_check_mode
  tags: [always]

- name: AMD GPUs
  ansible.builtin.import_role:
    name: gpuready.cluster.amd_gpu
    rolespec_validate: false
  when: "'amd_gpu' not in __gpuready_plan.idle"
  tags: [amd_gpu]

- name: NVIDIA GPUs
  ansible.builtin.import_role:
    name: gpuready.cluster.nvidia_gpu
    rolespec_validate: false
  when: "'nvidia_gpu' not in __gpuready_plan.idle"
  tags: [nvidia_gpu]

- name: RDMA
  ansible.builtin.import_role:
    name: gpuready.cluster.rdma_network
    rolespec_validate: false
  when: "'rdma_network' not in __gpuready_plan.idle"
  tags: [rdma_network]

- name: Wait until the GPUs are usable
  gpuready.cluster.readiness_info:
    after_change: "{{ __gpuready_changed }}"
  register: __gpuready_readiness
  when: not __gpuready_plan.ready
  tags: [always]

# Broken metrics fail the play too, but only after the probe has said whether training works.
- name: Metrics and autoscaling
  block:
    - name: Metrics
      ansible.builtin.import_role:
        name: gpuready.cluster.gpu_metrics
        rolespec_validate: false
      when: "'gpu_metrics' not in __gpuready_plan.idle"
      tags: [gpu_metrics]

    - name: Autoscaling
      ansible.builtin.import_role:
        name: gpuready.cluster.gpu_autoscale
        rolespec_validate: false
      when: "'gpu_autoscale' not in __gpuready_plan.idle"
      tags: [gpu_autoscale]
  rescue:
    - name: Keep the failure for the end
      ansible.builtin.set_fact:
        __gpuready_broken: "{{ ansible_failed_result.msg }}"
      tags: [always]
