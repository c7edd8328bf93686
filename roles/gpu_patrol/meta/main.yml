---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Probe the idle nodes whose turn it is, and keep each node's history
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
