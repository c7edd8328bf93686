---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Install Node Feature Discovery once for the whole cluster
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
