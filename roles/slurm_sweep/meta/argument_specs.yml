---
# Written by `make specs` from plugins/modules/slurm_sweep.py, which holds the defaults.
argument_specs:
  main:
    short_description: Run a benchmark over a matrix of cases on Slurm, and lose none of them
    description:
      - Runs on a login node, and needs no root. Each layout of nodes and GPUs gets one batch job, which runs its
        cases one after another and records each. The jobs need no controller.
      - A rerun attaches to what is still running, and repeats no finished case. A changed command gets new cases,
        and the old ones stay in the folder. A job of this sweep that no longer matches its variables is cancelled
        and replaced.
      - Writes C(slurm_sweep.json), C(slurm_sweep.csv) and C(slurm_sweep.html) on the controller.
      - With C(--check) it lists the cases and asks C(sbatch --test-only).
    options:
      slurm_sweep_name:
        description: The sweep's name.
        type: str
        default: sweep
      slurm_sweep_dir:
        description: A folder on the cluster's shared file system. The sweep gets a folder of its name in it.
        type: str
        default: ~/gpuready-sweeps
      slurm_sweep_command:
        description:
          - The command of each rank, as a list of words. No shell sees it.
          - C({axis}) stands for an axis's value, C({nodes}), C({gpus_per_node}) and C({gpus}) for the layout, and
            C({output_dir}) for the attempt's own folder.
        type: raw
        required: true
      slurm_sweep_matrix:
        description:
          - Axis name to list of values, for at most 10,000 cases.
          - Axes named C(nodes) and C(gpus_per_node) set the layout.
        type: dict
        default: {}
      slurm_sweep_exclude:
        description: Combinations to leave out, each a mapping from axes to a value or a list of values.
        type: list
        elements: dict
        default: []
      slurm_sweep_account:
        description: The Slurm account.
        type: str
      slurm_sweep_partition:
        description: The Slurm partition.
        type: str
      slurm_sweep_qos:
        description: The Slurm QOS.
        type: str
      slurm_sweep_constraint:
        description: Features that the Slurm nodes must have.
        type: str
      slurm_sweep_reservation:
        description: The Slurm reservation.
        type: str
      slurm_sweep_nodelist:
        description: The nodes to use, in Slurm's notation, such as C(gpu-[1-4]).
        type: str
      slurm_sweep_venv:
        description: A virtual environment on the nodes, activated after the modules.
        type: str
      slurm_sweep_container_image:
        description: An image to run in, for Pyxis or Apptainer. It must have C(python3).
        type: str
      slurm_sweep_modules:
        description: Environment modules to load on the nodes, after a purge.
        type: list
        elements: str
        default: []
      slurm_sweep_container_runtime:
        description: What runs the image. V(apptainer) passes NVIDIA GPUs in, and V(apptainer-rocm) AMD's.
        type: str
        choices:
          - pyxis
          - apptainer
          - apptainer-rocm
        default: pyxis
      slurm_sweep_container_mounts:
        description: Folders for the container, each as C(source:target).
        type: list
        elements: str
        default: []
      slurm_sweep_nodes:
        description: Nodes for each case, where that is no axis.
        type: int
        default: 1
      slurm_sweep_gpus_per_node:
        description: GPUs on each node, where that is no axis.
        type: int
        default: 1
      slurm_sweep_tasks_per_node:
        description: Ranks on each node. The default is one for each GPU.
        type: int
      slurm_sweep_cpus_per_task:
        description: CPUs for each rank.
        type: int
      slurm_sweep_exclusive:
        description: Keep other jobs off the nodes.
        type: bool
        default: false
      slurm_sweep_time_limit:
        description:
          - Limit for one job, in Slurm's notation. The default fits every case's timeout, or else the partition's
            limit.
          - Put it in quotes, since YAML reads C(1:30:00) as 5400. Cases that do not fit go on in another job.
        type: raw
      slurm_sweep_sbatch_args:
        description: Further options for sbatch, such as C(--mem=0).
        type: list
        elements: str
        default: []
      slurm_sweep_env:
        description: Environment variables for the ranks. The values may hold placeholders.
        type: dict
        default: {}
      slurm_sweep_workdir:
        description: The ranks' working folder.
        type: str
        default: '~'
      slurm_sweep_case_timeout:
        description: Seconds after which a case is ended on all ranks.
        type: int
        default: 600
      slurm_sweep_size_axis:
        description: After a case runs out of memory, skip those that differ only in a larger value of this axis.
        type: str
      slurm_sweep_retry_failed:
        description: Run again each case that did not succeed. Its earlier attempts stay.
        type: bool
        default: false
      slurm_sweep_result_file:
        description:
          - The JSON file that the program writes into C({output_dir}), of at most 64 KiB.
          - The default is the last JSON that rank 0 prints.
        type: str
      slurm_sweep_metrics:
        description: Name to a JMESPath expression that picks a number from the program's JSON.
        type: dict
        default: {}
      slurm_sweep_time_metric:
        description: The metric to chart and to work out scaling efficiency from. The default is the wall time.
        type: str
      slurm_sweep_profiler:
        description: Run each rank under this profiler, with a report and a scratch folder of its own.
        type: str
        choices:
          - nsys
          - rocprofv3
      slurm_sweep_profiler_args:
        description: The profiler's options, in place of ours for what to trace.
        type: list
        elements: str
        default: []
      slurm_sweep_probe:
        description: Run C(probe/ddp_probe.py) first in each job's allocation, and no case if that fails. It needs
          torch.
        type: bool
        default: false
      slurm_sweep_probe_backend:
        description: The backend of that probe.
        type: str
        choices:
          - nccl
          - gloo
        default: nccl
      slurm_sweep_wait:
        description: Wait until the sweep has ended. Otherwise it is submitted, and a later run collects it.
        type: bool
        default: true
      slurm_sweep_queue_timeout:
        description: Stop waiting after this many seconds with no job running. The jobs stay queued.
        type: int
        default: 86400
