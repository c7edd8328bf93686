---
# It needs the collection awx.awx, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment.
- name: Load the job templates and the workflow into AWX
  hosts: localhost
  gather_facts: false
  vars_files: [controller.yml]
  tasks:
    - name: The job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        description: "{{ item.description }}"
        organization: "{{ item.organization }}"
        project: "{{ item.project }}"
        inventory: "{{ item.inventory }}"
        credentials: "{{ item.credentials }}"
        execution_environment: "{{ item.execution_environment }}"
        playbook: "{{ item.playbook }}"
        skip_tags: "{{ item.skip_tags | default('') }}"
        extra_vars: "{{ item.extra_vars | default({}) }}"
        ask_variables_on_launch: "{{ item.ask_variables_on_launch }}"
        ask_job_type_on_launch: "{{ item.ask_job_type_on_launch }}"
        ask_diff_mode_on_launch: "{{ item.ask_diff_mode_on_launch }}"
        survey_enabled: "{{ item.survey_enabled }}"
        survey_spec: "{{ item.survey_spec }}"
      loop: "{{ controller_templates }}"
      loop_control: {label: "{{ item.name }}"}

    - name: The workflow
      awx.awx.workflow_job_template:
        name: "{{ item.name }}"
        description: "{{ item.description }}"
        organization: "{{ item.organization }}"
        ask_variables_on_launch: "{{ item.ask_variables_on_launch }}"
      loop: "{{ controller_workflows }}"
      loop_control: {label: "{{ item.name }}"}

    # The last comes first, since a step can only lead to one that exists.
    - name: Its steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ item.0.name }}"
        organization: "{{ item.0.organization }}"
        identifier: "{{ item.1.identifier }}"
        unified_job_template: "{{ item.1.unified_job_template }}"
        extra_data: "{{ item.1.extra_data | default({}) }}"
        always_nodes: "{{ item.1.always_nodes | default([]) }}"
        failure_nodes: "{{ item.1.failure_nodes | default([]) }}"
      loop: "{{ controller_workflows | subelements('simplified_workflow_nodes') | reverse | list }}"
      loop_control: {label: "{{ item.1.identifier }}"}
