---
# ansible-playbook playbooks/sweep.yml -e @examples/particle_mesh.yml -e slurm_sweep_account=... -e slurm_sweep_venv=...
# A particle-mesh simulation over 2 precisions, 6 grids and 2 solvers. Add your site's slurm_sweep_modules.
slurm_sweep_name: particle-mesh
slurm_sweep_matrix:
  precision: [float32, float64]
  grid: [256, 512, 1024, 2048, 4096, 8192]
  solver: [lpt, lfm]
slurm_sweep_command:
  [python, bench_pmwd.py, -m, "{grid}", -b, "{grid}", -pr, "{precision}", -s, "{solver}", -i, 4, -o, "{output_dir}", -f]
slurm_sweep_env:
  EQX_ON_ERROR: nan
  ENABLE_PERFO_STEP: NVTX
  MPI4JAX_USE_CUDA_MPI: 1
slurm_sweep_workdir: ~/benchmarks
slurm_sweep_gpus_per_node: 1
slurm_sweep_cpus_per_task: 8
slurm_sweep_sbatch_args: [--hint=nomultithread]
slurm_sweep_case_timeout: 600
slurm_sweep_size_axis: grid
