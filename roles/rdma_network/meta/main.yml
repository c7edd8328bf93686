---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Offer RDMA adapters to pods
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
