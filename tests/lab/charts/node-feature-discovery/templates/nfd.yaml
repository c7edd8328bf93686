{{- $image := printf "%s:v%s" .Values.image.repository .Chart.Version }}
{{- $name := dict "app.kubernetes.io/name" "node-feature-discovery" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-worker-conf
data:
  nfd-worker.conf: {{ .Values.worker.config | toYaml | quote }}
{{ template "workload" dict "name" (print .Release.Name "-master") "image" $image "labels" (merge (dict "role" "master") $name) }}
{{ template "workload" dict "kind" "DaemonSet" "name" (print .Release.Name "-worker") "image" $image "labels" (merge (dict "role" "worker") $name) "tolerations" .Values.worker.tolerations }}
