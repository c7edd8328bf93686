---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Change drivers and layouts node by node, with the probe as the gate
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
