---
- name: Explain a failed job's logs
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      gpuready.cluster.preflight:
        acts_on: "{{ 'kubernetes' if diagnose_job | default('') or diagnose_selector | default('') else 'local' }}"
        playbook_tags: []
      register: __diagnose_preflight
      tags: [always]

    - name: Read the logs
      gpuready.cluster.log_info:
        files: "{{ diagnose_files | default(omit) }}"
        job: "{{ diagnose_job | default(omit) }}"
        selector: "{{ diagnose_selector | default(omit) }}"
        namespace: "{{ diagnose_namespace | default(omit) }}"
      register: __diagnose_result

    - name: Publish the result as an AWX artifact
      ansible.builtin.set_stats:
        data:
          diagnosis:
            cluster: "{{ __diagnose_preflight.cluster }}"
            findings: "{{ __diagnose_result.findings }}"
            hints: "{{ __diagnose_result.hints }}"
            transports: "{{ __diagnose_result.transports }}"
        aggregate: false
