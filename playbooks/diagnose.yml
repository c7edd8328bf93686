---
- name: Explain a failed job's logs
  hosts: "{{ gpuready_hosts | default('localhost', true) }}"
  gather_facts: false
  tasks:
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
            findings: "{{ __diagnose_result.findings }}"
            hints: "{{ __diagnose_result.hints }}"
            transports: "{{ __diagnose_result.transports }}"
        aggregate: false
