---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Scale workloads on their pods' GPU use
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
