---
- name: Start each group's rank 0
  kubernetes.core.k8s:
    template: pods.yml.j2
  vars: {first: true}

- name: Learn their addresses
  kubernetes.core.k8s_info: {kind: Pod, namespace: default, label_selectors: ["round={{ number }}"]}
  register: leaders
  until: leaders.resources | selectattr('status.podIP', 'undefined') | list == []
  retries: 120
  delay: 1

- name: Start the other ranks
  kubernetes.core.k8s:
    template: pods.yml.j2
  vars: {first: false}

- name: Wait for the results
  kubernetes.core.k8s_info: {kind: Pod, namespace: default, label_selectors: ["round={{ number }}"]}
  register: ranks
  until: ranks.resources | map(attribute='status.phase') | difference(['Succeeded', 'Failed']) == []
  failed_when: ranks.resources | selectattr('status.phase', 'eq', 'Failed') | list != []
  retries: 300
  delay: 1

- name: Remove the pods
  kubernetes.core.k8s: {state: absent, kind: Pod, namespace: default, delete_all: true, label_selectors: ["round={{ number }}"]}
