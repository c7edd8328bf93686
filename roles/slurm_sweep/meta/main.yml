---
galaxy_info:
  author: The gpuready.cluster maintainers
  description: Run a benchmark over a matrix of cases on Slurm, and lose none of them
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
