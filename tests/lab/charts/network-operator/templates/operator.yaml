{{ template "workload" dict "name" "network-operator" "image" (print .Values.operator.repository "/network-operator:v" .Chart.Version) "labels" (dict "app.kubernetes.io/name" "network-operator") }}
---
{{/* As upstream, this is here even with nfd.enabled off, so NFD must come first. */}}
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: nvidia-nics-rules
spec:
  rules:
    - name: adapters
      labels: {pci-15b3.present: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["15b3"]}
