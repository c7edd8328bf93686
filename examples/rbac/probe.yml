---
# An account that can run playbooks/probe.yml and nothing else.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: gpuready-probe
      labels:
        # The pods meet `baseline`, but for IPC_LOCK, which RDMA needs. Without RDMA, write baseline here.
        pod-security.kubernetes.io/enforce: privileged

  # In a patrol, in a queue or with claims, the probe's pods are below every job, and preempt nothing.
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: gpuready-probe}
    value: -2000000000
    preemptionPolicy: Never

  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: probe, namespace: gpuready-probe}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpuready-probe}
    rules:
      # To label or quarantine nodes, add `patch` for them.
      - apiGroups: [""]
        resources: [nodes, pods]
        verbs: [list]
      - apiGroups: [nfd.k8s-sigs.io, nfd.openshift.io]
        resources: [nodefeatures]
        verbs: [list]
      - apiGroups: [amd.com]
        resources: [deviceconfigs]
        verbs: [list]
      - apiGroups: [k8s.cni.cncf.io]
        resources: [network-attachment-definitions]
        verbs: [list]
      - apiGroups: [resource.k8s.io, node.k8s.io]
        resources: [resourceslices, runtimeclasses]
        verbs: [list]
      # With ddp_probe_queue.
      - apiGroups: [kueue.x-k8s.io]
        resources: [localqueues, clusterqueues, resourceflavors]
        verbs: [get, list]
      - apiGroups: [scheduling.k8s.io]
        resources: [priorityclasses]
        resourceNames: [gpuready-probe]
        verbs: [get]
      - apiGroups: [security.openshift.io]
        resources: [securitycontextconstraints]
        resourceNames: [gpuready-probe]
        verbs: [get, use]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gpuready-probe}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuready-probe}
    subjects:
      - {kind: ServiceAccount, name: probe, namespace: gpuready-probe}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: probe, namespace: gpuready-probe}
    rules:
      - apiGroups: [""]
        resources: [pods]
        verbs: [create, get, list, watch, delete, deletecollection]
      - apiGroups: [""]
        resources: [pods/attach]
        verbs: [get, create]
      - apiGroups: [""]
        resources: [configmaps]
        verbs: [create, list, delete]
      - apiGroups: [""]
        resources: [events]
        verbs: [list]
      # For GPUs that are offered by claim, and NVLink between nodes.
      - apiGroups: [resource.k8s.io, resource.nvidia.com]
        resources: [resourceclaimtemplates, computedomains]
        verbs: [create]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: probe, namespace: gpuready-probe}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: probe}
    subjects:
      - {kind: ServiceAccount, name: probe, namespace: gpuready-probe}
