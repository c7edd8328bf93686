{{/* A Deployment or DaemonSet whose pods only sleep. The stand-in controller acts for them while they run. */}}
{{- define "workload" }}
---
apiVersion: apps/v1
kind: {{ .kind | default "Deployment" }}
metadata:
  name: {{ .name }}
  labels: {{ toJson .labels }}
spec:
  selector:
    matchLabels: {{ toJson .labels }}
  template:
    metadata:
      labels: {{ toJson .labels }}
    spec:
      tolerations: {{ toJson (.tolerations | default list) }}
      automountServiceAccountToken: false
      containers:
        - name: main
          image: {{ .image }}
          env: {{ toJson (.env | default list) }}
{{- end }}
