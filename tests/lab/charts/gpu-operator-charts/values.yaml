node-feature-discovery:
  enabled: true
kmm:
  enabled: true
  watch: true
installdefaultNFDRule: true
crds:
  defaultCR:
    install: true
controllerManager:
  manager:
    image:
      repository: docker.io/rocm/gpu-operator
