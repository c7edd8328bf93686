{{ template "workload" dict "kind" "DaemonSet" "name" .Release.Name "image" (print .Values.image.repository ":v0.5.20") "labels" (dict "lab/operand" "efa") "tolerations" .Values.tolerations }}
