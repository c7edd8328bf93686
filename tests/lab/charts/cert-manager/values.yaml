crds:
  enabled: false
imageRegistry: quay.io
