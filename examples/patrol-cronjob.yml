---
# A nightly patrol with the least rights. Apply examples/rbac/probe.yml first: this adds to its account.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpuready-patrol}
    rules:
      - apiGroups: [""]
        resources: [nodes/status]
        verbs: [patch]
      - apiGroups: [""]
        resources: [events]
        verbs: [create]
      # To find where the monitoring takes rules up.
      - apiGroups: [""]
        resources: [namespaces]
        verbs: [list]
      - apiGroups: [monitoring.coreos.com, operator.victoriametrics.com]
        resources: [prometheuses, vmagents, vmalerts, vmsingles, vmclusters]
        verbs: [list]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gpuready-patrol}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuready-patrol}
    subjects:
      - {kind: ServiceAccount, name: probe, namespace: gpuready-probe}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: patrol, namespace: gpuready-probe}
    rules:
      - apiGroups: [""]
        resources: [configmaps]
        verbs: [get, patch]
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        verbs: [get, create, patch, delete]
      - apiGroups: [monitoring.coreos.com, operator.victoriametrics.com]
        resources: [prometheusrules, vmrules]
        verbs: [get, create, patch]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: patrol, namespace: gpuready-probe}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patrol}
    subjects:
      - {kind: ServiceAccount, name: probe, namespace: gpuready-probe}

  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: patrol, namespace: gpuready-probe}
    spec:
      schedule: 17 2 * * *
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          backoffLimit: 0
          template:
            spec:
              serviceAccountName: probe
              restartPolicy: Never
              containers:
                - name: patrol
                  # The execution environment of docs/awx.md.
                  image: registry.example.com/gpuready:0.3.0
                  args: [ansible-playbook, gpuready.cluster.patrol, -e, gpuready_report_dir=/tmp/reports]
