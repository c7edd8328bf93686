{{- /* Lets a test kill Helm while the release is pending. */}}
{{- if dig "lab" "hang" false .Values.AsMap }}
apiVersion: batch/v1
kind: Job
metadata:
  name: hang
  annotations: {helm.sh/hook: post-install}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "busybox:1.36"}]
{{- end }}
