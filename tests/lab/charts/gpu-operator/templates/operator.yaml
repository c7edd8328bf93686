{{ template "workload" dict "name" "gpu-operator" "image" (print .Values.operator.repository "/gpu-operator:" .Chart.Version) "labels" (dict "app.kubernetes.io/component" "gpu-operator") }}
{{- if .Values.nfd.enabled }}
{{ template "workload" dict "name" "gpu-operator-node-feature-discovery-master" "image" "registry.k8s.io/nfd/node-feature-discovery:v0.19.0" "labels" (dict "app.kubernetes.io/name" "node-feature-discovery" "role" "master") }}
{{- end }}
---
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
spec:
  operator: {{ toJson (pick .Values.operator "runtimeClass") }}
  {{- range list "daemonsets" "dcgm" "dcgmExporter" "devicePlugin" "driver" "gfd" "hostPaths" "mig" "nodeStatusExporter" "toolkit" }}
  {{ . }}: {{ toJson (get $.Values . | default dict) }}
  {{- end }}
