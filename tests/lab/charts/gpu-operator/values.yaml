nfd:
  enabled: true
operator:
  repository: nvcr.io/nvidia
daemonsets:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: "595.91.07"
  upgradePolicy:
    autoUpgrade: true
toolkit:
  enabled: true
  repository: nvcr.io/nvidia/k8s
  image: container-toolkit
  version: v1.20.0
devicePlugin:
  enabled: true
  repository: nvcr.io/nvidia
  image: k8s-device-plugin
  version: v0.20.0
dcgmExporter:
  enabled: true
  repository: nvcr.io/nvidia/k8s
  image: dcgm-exporter
  version: 4.6.0-4.8.3-distroless
mig:
  strategy: single
