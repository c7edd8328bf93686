#!/bin/bash
# Probe the job's own nodes, and train only if they pass: sbatch --nodes=4 probe-first.sbatch python3 train.py
# Give the job its GPUs by node, as in --gpus-per-node=8. Bound to tasks, they would hide from each other.
#SBATCH --ntasks-per-node=1
set -e
srun python3 ddp_probe.pyz --report-dir "probe-$SLURM_JOB_ID"
srun "$@"
