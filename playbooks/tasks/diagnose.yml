---
- name: Check the variables
  gpuready.cluster.preflight:
    acts_on: >-
      {{ 'slurm' if diagnose_slurm_job | default('')
         else 'kubernetes' if diagnose_job | default('') or diagnose_selector | default('')
         else 'local' }}
    playbook_tags: []
  register: __diagnose_preflight
  tags: [always]

- name: Read the logs
  gpuready.cluster.log_info:
    files: "{{ diagnose_files | default(omit) }}"
    job: "{{ diagnose_job | default(omit) }}"
    selector: "{{ diagnose_selector | default(omit) }}"
    namespace: "{{ diagnose_namespace | default(omit) }}"
    slurm_job: "{{ diagnose_slurm_job | default(omit) }}"
    report_dir: "{{ gpuready_report_dir | default('reports', true) }}"
  register: __diagnose_result

- name: Publish the diagnosis as an AWX artifact
  ansible.builtin.set_stats:
    data:
      diagnosis:
        cluster: "{{ __diagnose_preflight.cluster }}"
        culprit: "{{ __diagnose_result.culprit }}"
        candidates: "{{ __diagnose_result.candidates }}"
        victims: "{{ __diagnose_result.victims }}"
        findings: "{{ __diagnose_result.findings }}"
        hints: "{{ __diagnose_result.hints }}"
        transports: "{{ __diagnose_result.transports }}"
    aggregate: false
