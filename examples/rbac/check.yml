---
# An account that can run `site.yml --check` and write nothing.
# Helm keeps its releases in Secrets, and a chart may hold any kind, so the account reads everything, Secrets too.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Namespace
    metadata: {name: gpuready-check}

  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: check, namespace: gpuready-check}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpuready-check}
    rules:
      # Named one by one: `get` on * would include nodes/proxy and pods/exec, which run commands.
      - apiGroups: [""]
        resources: [configmaps, events, namespaces, nodes, pods, resourcequotas, secrets, serviceaccounts, services]
        verbs: [get, list]
      - apiGroups:
          - admissionregistration.k8s.io
          - amd.com
          - apiextensions.k8s.io
          - apiregistration.k8s.io
          - apps
          - autoscaling
          - cert-manager.io
          - keda.sh
          - mellanox.com
          - monitoring.coreos.com
          - networking.k8s.io
          - nfd.k8s-sigs.io
          - nfd.openshift.io
          - nv-ipam.nvidia.com
          - nvidia.com
          - operator.victoriametrics.com
          - operators.coreos.com
          - policy
          - rbac.authorization.k8s.io
          - resource.k8s.io
        resources: ["*"]
        verbs: [get, list]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gpuready-check}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuready-check}
    subjects:
      - {kind: ServiceAccount, name: check, namespace: gpuready-check}
