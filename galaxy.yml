--- # noqa: galaxy[no-repository] Add `repository` once there is a public one.
namespace: gpuready
name: cluster
version: 0.3.0
readme: README.md
authors:
  - The gpuready.cluster maintainers
description: Bring up GPU clusters, prove them with a real all-reduce, and name the node at fault.
license:
  - GPL-3.0-or-later
tags: [infrastructure, kubernetes, gpu, amd, nccl, pytorch]
build_ignore:
  - "*.tar.gz"
  - ".*"
  - Makefile
  - ansible.cfg
  - collections
  - pyproject.toml
  - reports
  - site.yml
  - tests
