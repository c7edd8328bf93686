---
# ansible-builder build --tag gpuready
# torch stays out: it runs on the nodes. AWX brings the collection itself with the project.
version: 3
images:
  base_image:
    name: registry.access.redhat.com/ubi9/ubi:9.6
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  python: requirements.txt
  system: bindep.txt
additional_build_steps:
  append_final:
    - COPY --from=docker.io/alpine/helm:3.19.0 /usr/bin/helm /usr/local/bin/helm
