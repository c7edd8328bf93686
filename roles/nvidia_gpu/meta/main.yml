---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Install the NVIDIA GPU operator and make the GPUs allocatable
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
