---
# What a careful user writes with kubernetes.core: pinned charts, server-side apply, one task for all objects, and a
# check that the operands run and the GPUs are allocatable.
- name: NFD and the AMD GPU operator with kubernetes.core
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Install the charts
      kubernetes.core.helm:
        name: "{{ item.name }}"
        chart_ref: "{{ item.chart }}"
        chart_version: "{{ item.version }}"
        chart_repo_url: "{{ charts }}"
        release_namespace: "{{ item.namespace }}"
        create_namespace: true
        values: "{{ chart_values[item.name] }}"
        wait: true
      loop:
        - {name: node-feature-discovery, chart: node-feature-discovery, version: 0.19.0, namespace: node-feature-discovery}
        - {name: cert-manager, chart: cert-manager, version: v1.21.1, namespace: cert-manager}
        - {name: amd-gpu-operator, chart: gpu-operator-charts, version: v1.3.0, namespace: kube-amd-gpu}

    - name: Apply the rule, the exporter's ConfigMap and the DeviceConfig
      kubernetes.core.k8s:
        definition: "{{ objects }}"
        apply: true
        server_side_apply: {field_manager: peer}

    - name: Wait for the operands
      kubernetes.core.k8s_info:
        api_version: apps/v1
        kind: DaemonSet
        namespace: kube-amd-gpu
        wait: true

    - name: Wait for the GPUs
      kubernetes.core.k8s_info:
        kind: Node
        label_selectors: [feature.node.kubernetes.io/amd-gpu=true]
      register: nodes
      until: nodes.resources | rejectattr('status.allocatable', 'contains', 'amd.com/gpu') | list == []
      retries: 60
      delay: 1
