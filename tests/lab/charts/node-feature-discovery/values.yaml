image:
  repository: registry.k8s.io/nfd/node-feature-discovery
master: {}
worker:
  tolerations: []
