---
- name: Run the probe
  gpuready.cluster.ddp_probe:
    account: "{{ ddp_probe_account | default(omit) }}"
    partition: "{{ ddp_probe_partition | default(omit) }}"
    qos: "{{ ddp_probe_qos | default(omit) }}"
    constraint: "{{ ddp_probe_constraint | default(omit) }}"
    reservation: "{{ ddp_probe_reservation | default(omit) }}"
    nodelist: "{{ ddp_probe_nodelist | default(omit) }}"
    venv: "{{ ddp_probe_venv | default(omit) }}"
    container_image: "{{ ddp_probe_container_image | default(omit) }}"
    modules: "{{ ddp_probe_modules | default(omit) }}"
    container_runtime: "{{ ddp_probe_container_runtime | default(omit) }}"
    container_mounts: "{{ ddp_probe_container_mounts | default(omit) }}"
    launcher: "{{ ddp_probe_launcher | default(omit) }}"
    backend: "{{ ddp_probe_backend | default(omit) }}"
    nodes: "{{ ddp_probe_nodes | default(omit) }}"
    selector: "{{ ddp_probe_selector | default(omit) }}"
    node_count: "{{ ddp_probe_node_count | default(omit) }}"
    partners: "{{ ddp_probe_partners | default(omit) }}"
    image: "{{ ddp_probe_image | default(omit) }}"
    python: "{{ ddp_probe_python | default(omit) }}"
    namespace: "{{ ddp_probe_namespace | default(omit) }}"
    like: "{{ ddp_probe_like | default(omit) }}"
    queue: "{{ ddp_probe_queue | default(omit) }}"
    env: "{{ ddp_probe_env | default(omit) }}"
    pod: "{{ ddp_probe_pod | default(omit) }}"
    container: "{{ ddp_probe_container | default(omit) }}"
    rdma_resources: "{{ ddp_probe_rdma_resources | default(omit) }}"
    networks: "{{ ddp_probe_networks | default(omit) }}"
    step_timeout: "{{ ddp_probe_step_timeout | default(omit) }}"
    start_timeout: "{{ ddp_probe_start_timeout | default(omit) }}"
    all_pairs: "{{ ddp_probe_all_pairs | default(omit) }}"
    duration: "{{ ddp_probe_duration | default(omit) }}"
    floors: "{{ ddp_probe_floors | default(omit) }}"
    collectives: "{{ ddp_probe_collectives | default(omit) }}"
    max_bytes: "{{ ddp_probe_max_bytes | default(omit) }}"
    cpu_ranks: "{{ ddp_probe_cpu_ranks | default(omit) }}"
    min_busbw: "{{ ddp_probe_min_busbw | default(omit) }}"
    min_pair_busbw: "{{ ddp_probe_min_pair_busbw | default(omit) }}"
    min_bisection_busbw: "{{ ddp_probe_min_bisection_busbw | default(omit) }}"
    topology: "{{ ddp_probe_topology | default(omit) }}"
    baseline_file: "{{ ddp_probe_baseline_file | default(omit) }}"
    replay: "{{ ddp_probe_replay | default(omit) }}"
    rules: "{{ ddp_probe_rules | default(omit) }}"
    waive: "{{ ddp_probe_waive | default(omit) }}"
    label_nodes: "{{ ddp_probe_label_nodes | default(omit) }}"
    quarantine: "{{ ddp_probe_quarantine | default(omit) }}"
    quarantine_limit: "{{ ddp_probe_quarantine_limit | default(omit) }}"
    known_findings: "{{ ddp_probe_known_findings | default(omit) }}"
    known_scans: "{{ ddp_probe_known_scans | default(omit) }}"
    pass_if_all_busy: "{{ ddp_probe_pass_if_all_busy | default(omit) }}"
    fail: false
  register: __ddp_probe_result

- name: Publish the result as an AWX artifact
  ansible.builtin.set_stats:
    data:
      ddp_probe: "{{ ansible_facts.ddp_probe }}"
    aggregate: false
  when: __ddp_probe_result is not skipped

- name: Fail unless training is proven
  ansible.builtin.fail:
    msg: "{{ __ddp_probe_result.msg }}"
  when:
    - __ddp_probe_result is not skipped
    - not __ddp_probe_result.succeeded
