---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Prove that distributed training works, or name the node, GPU or link at fault
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
