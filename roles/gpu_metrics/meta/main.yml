---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Collect GPU metrics as one set of series for both vendors
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
