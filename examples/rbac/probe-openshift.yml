---
# With RDMA on OpenShift, the probe-only account needs this too: restricted-v2, with IPC_LOCK and root.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata: {name: gpuready-probe}
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: false
allowedCapabilities: [IPC_LOCK]
requiredDropCapabilities: [ALL]
runAsUser: {type: RunAsAny}
seLinuxContext: {type: MustRunAs}
fsGroup: {type: MustRunAs}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, emptyDir]
