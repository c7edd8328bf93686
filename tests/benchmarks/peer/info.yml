---
- name: Read what cluster_info reads, with kubernetes.core
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List the nodes, their features and the workloads
      kubernetes.core.k8s_info:
        api_version: "{{ item.0 }}"
        kind: "{{ item.1 }}"
      loop:
        - [v1, Node]
        - [nfd.k8s-sigs.io/v1alpha1, NodeFeature]
        - [apps/v1, Deployment]
        - [apps/v1, DaemonSet]
