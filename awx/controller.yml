---
# Job templates and a workflow, which load.yml loads.
# It expects the organization, project, inventory, credential and execution environment that are named here.
# An optional question has no default, since AWX would put even a blank one above the inventory's value.
controller_templates:
  - name: GPU cluster - converge
    description: Install and configure the GPU operators, without the probe.
    playbook: site.yml
    skip_tags: ddp_probe
    <<: &common
      organization: &organization Default
      project: gpuready
      inventory: localhost
      credentials: [GPU cluster]
      execution_environment: gpuready
      ask_variables_on_launch: true
      ask_job_type_on_launch: true
      ask_diff_mode_on_launch: true
      survey_enabled: true
    survey_spec:
      name: Converge
      description: ""
      spec:
        - question_name: Allow changes that disturb running GPU pods
          variable: gpuready_allow_disruption
          type: multiplechoice
          choices: ["no", "yes"]
          required: false

  - name: GPU cluster - probe
    description: Prove that training works, or name the node at fault.
    playbook: playbooks/probe.yml
    <<: *common
    survey_spec:
      name: Probe
      description: ""
      spec:
        - &nodes
          question_name: Nodes, separated by commas. Blank is every GPU node.
          variable: ddp_probe_nodes
          type: text
          required: false
        - question_name: Test every pair of nodes
          variable: ddp_probe_all_pairs
          type: multiplechoice
          choices: ["no", "yes"]
          required: false
        - question_name: Floor for the bus bandwidth of all nodes, in GB/s
          variable: ddp_probe_min_busbw
          type: text
          required: false
        - question_name: Burn the nodes in for this long, such as 8h
          variable: ddp_probe_duration
          type: text
          required: false
        - question_name: Acceptance rules in JMESPath, one on each line
          variable: ddp_probe_rules
          type: textarea
          required: false

  # It probes again, so a fault that has passed takes no node out of service.
  - name: GPU cluster - quarantine
    description: Probe, cordon the faulty nodes, and release those of ours that pass.
    playbook: playbooks/probe.yml
    extra_vars: {ddp_probe_quarantine: true}
    <<: *common
    survey_spec:
      name: Quarantine
      description: ""
      spec:
        - *nodes
        - question_name: The most nodes to hold in quarantine
          variable: ddp_probe_quarantine_limit
          type: integer
          min: 0
          max: 1000
          required: false

  - name: GPU cluster - diagnose
    description: Name the rank, node and cause behind a dead or hung job.
    playbook: playbooks/diagnose.yml
    <<: *common
    survey_spec:
      name: Diagnose
      description: ""
      spec:
        - &namespace
          {question_name: Namespace, variable: diagnose_namespace, type: text, default: default, required: true}
        - &job {question_name: Job, variable: diagnose_job, type: text, required: true}

  - name: GPU cluster - triage
    description: Diagnose a job, probe its nodes, and say whether a node or the job is at fault.
    playbook: playbooks/triage.yml
    <<: *common
    survey_spec:
      name: Triage
      description: ""
      spec:
        - *namespace
        - *job
        - question_name: Quarantine a node that the probe finds faulty
          variable: ddp_probe_quarantine
          type: multiplechoice
          choices: ["no", "yes"]
          required: false
  - name: GPU cluster - patrol
    description: Probe the idle nodes whose turn it is, and raise the alerts.
    playbook: playbooks/patrol.yml
    <<: *common
    survey_spec:
      name: Patrol
      description: ""
      spec:
        - question_name: Nodes that start a new history, separated by commas
          variable: gpu_patrol_reset
          type: text
          required: false
  - name: GPU cluster - rollout
    description: Change drivers and layouts node by node. A job that was cut off goes on when it is launched again.
    playbook: playbooks/rollout.yml
    <<: *common
    survey_spec:
      name: Rollout
      description: ""
      spec:
        - question_name: The most nodes out of service at one time
          variable: gpu_rollout_wave
          type: integer
          min: 1
          max: 1000
          required: false
        - question_name: Evict jobs this long after their node's cordon, such as 12h
          variable: gpu_rollout_deadline
          type: text
          required: false

controller_workflows:
  - name: GPU cluster - nightly
    description: Converge, and patrol with quarantine.
    organization: *organization
    ask_variables_on_launch: true
    simplified_workflow_nodes:
      - identifier: converge
        unified_job_template: GPU cluster - converge
        # A node that cannot be used fails this job, and the others should still be probed.
        always_nodes: [patrol]
        failure_nodes: [converge-again]
      - identifier: patrol
        unified_job_template: GPU cluster - patrol
        extra_data: {ddp_probe_quarantine: true}
      # AWX takes a failure that leads to another job for handled. Without this one, the workflow could still pass.
      - identifier: converge-again
        unified_job_template: GPU cluster - converge
