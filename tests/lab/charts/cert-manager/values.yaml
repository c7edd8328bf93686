crds:
  enabled: false
image:
  repository: quay.io/jetstack/cert-manager-controller
