---
# All-reduces under torchrun with kubernetes.core: each step handles all pods in one task, and polls once a second.
- name: Probe with fresh torchrun pods for each round
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Ship the script
      kubernetes.core.k8s:
        definition:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: peer, namespace: default}
          data:
            reduce.py: "{{ lookup('ansible.builtin.file', 'reduce.py') }}"

    - name: Play the rounds
      ansible.builtin.include_tasks: round.yml
      loop: "{{ rounds }}"
      loop_control: {loop_var: round, index_var: number}

    - name: Remove the script
      kubernetes.core.k8s: {state: absent, kind: ConfigMap, name: peer, namespace: default}
