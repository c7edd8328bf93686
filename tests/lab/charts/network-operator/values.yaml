nfd:
  enabled: true
operator:
  repository: nvcr.io/nvidia/cloud-native
