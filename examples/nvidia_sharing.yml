---
# ansible-playbook site.yml -e @examples/nvidia_sharing.yml
nvidia_gpu_pools:
  - name: inference
    selector: {pool: inference}
    mig_profile: all-1g.10gb
  - name: notebooks
    selector: {pool: notebooks}
    time_slices: 4
nvidia_gpu_counters_file: examples/dcgm-counters.csv
