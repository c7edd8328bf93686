{{ template "workload" dict "name" .Release.Name "image" "registry.k8s.io/prometheus-adapter/prometheus-adapter:v0.12.0" "labels" (dict "app.kubernetes.io/name" "prometheus-adapter" "app.kubernetes.io/instance" .Release.Name) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  url: {{ printf "%s:%v%s" .Values.prometheus.url .Values.prometheus.port .Values.prometheus.path | quote }}
  rules: {{ toJson .Values.rules.custom | quote }}
---
{{/* The lab has no kube-proxy, so the stand-in answers from the hub. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec: {type: ExternalName, externalName: 10.77.0.1}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.custom.metrics.k8s.io
spec:
  group: custom.metrics.k8s.io
  version: v1beta1
  service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}, port: 8443}
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
