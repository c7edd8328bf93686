---
- name: Run the sweep
  gpuready.cluster.slurm_sweep:
    name: "{{ slurm_sweep_name | default(omit) }}"
    dir: "{{ slurm_sweep_dir | default(omit) }}"
    command: "{{ slurm_sweep_command | default(omit) }}"
    matrix: "{{ slurm_sweep_matrix | default(omit) }}"
    exclude: "{{ slurm_sweep_exclude | default(omit) }}"
    account: "{{ slurm_sweep_account | default(omit) }}"
    partition: "{{ slurm_sweep_partition | default(omit) }}"
    qos: "{{ slurm_sweep_qos | default(omit) }}"
    constraint: "{{ slurm_sweep_constraint | default(omit) }}"
    reservation: "{{ slurm_sweep_reservation | default(omit) }}"
    nodelist: "{{ slurm_sweep_nodelist | default(omit) }}"
    venv: "{{ slurm_sweep_venv | default(omit) }}"
    container_image: "{{ slurm_sweep_container_image | default(omit) }}"
    modules: "{{ slurm_sweep_modules | default(omit) }}"
    container_runtime: "{{ slurm_sweep_container_runtime | default(omit) }}"
    container_mounts: "{{ slurm_sweep_container_mounts | default(omit) }}"
    nodes: "{{ slurm_sweep_nodes | default(omit) }}"
    gpus_per_node: "{{ slurm_sweep_gpus_per_node | default(omit) }}"
    tasks_per_node: "{{ slurm_sweep_tasks_per_node | default(omit) }}"
    cpus_per_task: "{{ slurm_sweep_cpus_per_task | default(omit) }}"
    exclusive: "{{ slurm_sweep_exclusive | default(omit) }}"
    time_limit: "{{ slurm_sweep_time_limit | default(omit) }}"
    sbatch_args: "{{ slurm_sweep_sbatch_args | default(omit) }}"
    env: "{{ slurm_sweep_env | default(omit) }}"
    workdir: "{{ slurm_sweep_workdir | default(omit) }}"
    case_timeout: "{{ slurm_sweep_case_timeout | default(omit) }}"
    size_axis: "{{ slurm_sweep_size_axis | default(omit) }}"
    retry_failed: "{{ slurm_sweep_retry_failed | default(omit) }}"
    result_file: "{{ slurm_sweep_result_file | default(omit) }}"
    metrics: "{{ slurm_sweep_metrics | default(omit) }}"
    time_metric: "{{ slurm_sweep_time_metric | default(omit) }}"
    profiler: "{{ slurm_sweep_profiler | default(omit) }}"
    profiler_args: "{{ slurm_sweep_profiler_args | default(omit) }}"
    probe: "{{ slurm_sweep_probe | default(omit) }}"
    probe_backend: "{{ slurm_sweep_probe_backend | default(omit) }}"
    wait: "{{ slurm_sweep_wait | default(omit) }}"
    queue_timeout: "{{ slurm_sweep_queue_timeout | default(omit) }}"
    fail: false
  register: __slurm_sweep_result

- name: Publish the result as an AWX artifact
  ansible.builtin.set_stats:
    data:
      slurm_sweep: "{{ ansible_facts.slurm_sweep }}"
    aggregate: false

- name: Fail unless every case succeeded
  ansible.builtin.fail:
    msg: "{{ __slurm_sweep_result.msg }}"
  when: not __slurm_sweep_result.succeeded
