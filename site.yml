---
- name: Bring up the GPU cluster and prove it
  ansible.builtin.import_playbook: playbooks/site.yml
