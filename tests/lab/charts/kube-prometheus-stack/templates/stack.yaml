{{ template "workload" dict "name" (print .Release.Name "-operator") "image" "quay.io/prometheus-operator/prometheus-operator:lab" "labels" (dict "app.kubernetes.io/component" "prometheus-operator") }}
---
{{/* As upstream, it takes up only monitors and rules that carry its release's label. */}}
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata:
  name: {{ .Release.Name }}-prometheus
spec:
  {{- range list "serviceMonitor" "rule" }}
  {{ . }}Selector: {matchLabels: {release: {{ $.Release.Name }}}}
  {{ . }}NamespaceSelector: {}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-prometheus
spec:
  selector: {app.kubernetes.io/name: prometheus, operator.prometheus.io/name: {{ .Release.Name }}-prometheus}
  ports: [{name: http-web, port: 9090, targetPort: 9090}]
