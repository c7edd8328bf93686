---
- name: Say whether a job's nodes or the job itself is at fault
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
  gather_facts: false
  tasks:
    - name: Leave no old verdict
      gpuready.cluster.stale_reports:
        beside_the_probe: triage

    - name: The diagnosis
      ansible.builtin.import_tasks: tasks/diagnose.yml

    - name: Probe the job's nodes
      gpuready.cluster.triage:
        diagnosis: "{{ __diagnose_result }}"
      register: __triage_result

    - name: Publish the answer as an AWX artifact
      ansible.builtin.set_stats:
        data: "{{ __triage_result.ansible_facts }}"
        aggregate: false
      when: __triage_result is not skipped

    - name: Fail unless the nodes are proven fine
      ansible.builtin.fail:
        msg: "{{ __triage_result.msg }}"
      when:
        - __triage_result is not skipped
        - not __triage_result.succeeded
