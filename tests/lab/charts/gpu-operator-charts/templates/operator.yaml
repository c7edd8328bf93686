{{- $watch := or .Values.kmm.watch (semverCompare "<1.5.0" .Chart.Version) }}
{{ template "workload" dict "name" (print .Release.Name "-gpu-operator-charts-controller-manager") "image" (print .Values.controllerManager.manager.image.repository ":" .Chart.Version) "labels" (dict "app.kubernetes.io/part-of" "amd-gpu" "control-plane" "controller-manager") "env" (list (dict "name" "KMM_WATCH_ENABLED" "value" (toString $watch))) }}
{{- if index .Values "node-feature-discovery" "enabled" }}
{{ template "workload" dict "name" (print .Release.Name "-node-feature-discovery-master") "image" "registry.k8s.io/nfd/node-feature-discovery:v0.18.3" "labels" (dict "app.kubernetes.io/name" "node-feature-discovery" "role" "master") }}
{{- end }}
{{- if .Values.kmm.enabled }}
{{ template "workload" dict "name" (print .Release.Name "-kmm-controller") "image" (print "docker.io/rocm/kernel-module-management-operator:" .Chart.Version) "labels" (dict "app.kubernetes.io/part-of" "kmm" "control-plane" "controller") }}
---
{{/* This is why the install fails without cert-manager. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ .Release.Name }}-kmm-selfsigned-issuer
spec:
  selfSigned: {}
{{- end }}
{{- if .Values.crds.defaultCR.install }}
---
apiVersion: amd.com/v1alpha1
kind: DeviceConfig
metadata:
  name: default
spec:
  driver: {enable: false}
  selector: {feature.node.kubernetes.io/amd-gpu: "true"}
{{- end }}
{{- if .Values.installdefaultNFDRule }}
---
{{/* As upstream: no MI50, and another label for virtual functions. */}}
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: amd-gpu-label-nfd-rule
spec:
  rules:
  {{- range $label, $device := dict "amd-gpu" "74a1" "amd-vgpu" "74b5" }}
    - name: {{ $label }}
      labels: {feature.node.kubernetes.io/{{ $label }}: "true"}
      matchAny:
        - matchFeatures:
            - feature: pci.device
              matchExpressions:
                vendor: {op: In, value: ["1002"]}
                device: {op: In, value: [{{ quote $device }}]}
  {{- end }}
{{- end }}
