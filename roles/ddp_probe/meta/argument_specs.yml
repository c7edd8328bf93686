---
# Written by `make specs` from plugins/modules/ddp_probe.py, which holds the defaults.
argument_specs:
  main:
    short_description: Prove that distributed training works, or name the node, GPU or link at fault
    description:
      - Starts one agent on each idle node. Checks each node, runs all-reduces inside nodes and between pairs, then
        a size sweep and a DDP step on all nodes that passed. It removes what it created.
      - Writes C(ddp_probe.json), C(ddp_probe.html) and C(ddp_probe.xml) (JUnit) on the controller.
      - It changes nothing unless asked to label or quarantine. With C(--check) it checks its options and is skipped.
    options:
      ddp_probe_account:
        description: The Slurm account.
        type: str
      ddp_probe_partition:
        description: The Slurm partition.
        type: str
      ddp_probe_qos:
        description: The Slurm QOS.
        type: str
      ddp_probe_constraint:
        description: Features that the Slurm nodes must have.
        type: str
      ddp_probe_reservation:
        description: The Slurm reservation.
        type: str
      ddp_probe_nodelist:
        description: The nodes to use, in Slurm's notation, such as C(gpu-[1-4]).
        type: str
      ddp_probe_venv:
        description: A virtual environment on the nodes, activated after the modules.
        type: str
      ddp_probe_container_image:
        description: An image to run in, for Pyxis or Apptainer. It must have C(python3).
        type: str
      ddp_probe_modules:
        description: Environment modules to load on the nodes, after a purge.
        type: list
        elements: str
        default: []
      ddp_probe_container_runtime:
        description: What runs the image. V(apptainer) passes NVIDIA GPUs in, and V(apptainer-rocm) AMD's.
        type: str
        choices:
          - pyxis
          - apptainer
          - apptainer-rocm
        default: pyxis
      ddp_probe_container_mounts:
        description: Folders for the container, each as C(source:target).
        type: list
        elements: str
        default: []
      ddp_probe_launcher:
        description: How the agents are started. V(ssh) takes its hosts from the inventory, and V(local) is this
          machine.
        type: str
        choices:
          - kubernetes
          - slurm
          - ssh
          - local
        default: kubernetes
      ddp_probe_backend:
        description: V(nccl) is RCCL on AMD. V(gloo) tests the network alone and needs no GPUs.
        type: str
        choices:
          - nccl
          - gloo
        default: nccl
      ddp_probe_nodes:
        description:
          - Node names, as a list or separated by commas. They are probed even when cordoned or tainted.
          - The default is every GPU node, or with V(gloo) and no GPU nodes, every schedulable node.
          - With V(slurm), a busy node that is named is queued for. With V(ssh), these are the inventory's hosts
            or groups.
        type: list
        elements: str
        default: []
      ddp_probe_selector:
        description:
          - With V(kubernetes), probe only the nodes with these labels. A mapping, or text as C(kubectl -l) takes
            it.
        type: raw
      ddp_probe_node_count:
        description: With V(slurm), queue for this many nodes of Slurm's choosing. It does not go with named nodes.
        type: int
      ddp_probe_partners:
        description:
          - Probe up to this many idle nodes of the same kind beside O(ddp_probe_nodes), so that one or two can be judged.
          - With V(slurm), named nodes that are busy are then left out, and not queued for.
        type: int
        default: 0
      ddp_probe_image:
        description: An image with torch 2.3 or newer. The default is a pinned one that suits the cards and driver.
        type: str
      ddp_probe_python:
        description: The Python that has torch, where the agents run.
        type: str
        default: python3
      ddp_probe_namespace:
        description: An existing namespace for the pods. The default is the connection's own.
        type: str
      ddp_probe_like:
        description:
          - A Pod, Job, JobSet, Kubeflow or Volcano job, as C(namespace/name). The probe then runs in that namespace,
            with the job's image, environment, devices, claims, networks, mounts, sidecars and runtime class.
        type: str
      ddp_probe_queue:
        description:
          - A Kueue LocalQueue in that namespace. The pods then go through it and the scheduler, at the lowest priority.
          - A queue that would let them preempt is refused. A node whose pod is not admitted counts as busy.
        type: str
      ddp_probe_env:
        description: Environment variables for the ranks, such as C(NCCL_SOCKET_IFNAME).
        type: dict
        default: {}
      ddp_probe_pod:
        description: Merged into each pod, for example to set C(spec.hostNetwork) or C(spec.runtimeClassName).
        type: dict
        default: {}
      ddp_probe_container:
        description: Merged into each pod's container, for example to set C(resources).
        type: dict
        default: {}
      ddp_probe_rdma_resources:
        description: RDMA resources for each pod, by name to count. The default is all that its node offers; V({})
          is none.
        type: dict
      ddp_probe_networks:
        description: Multus networks for each pod, one entry for each device. The default is those of the resources.
        type: list
        elements: str
      ddp_probe_step_timeout:
        description: Seconds after which one step counts as hung.
        type: float
        default: 120
      ddp_probe_start_timeout:
        description: Seconds allowed for pulling the image or waiting in the queue, and again for importing torch.
        type: int
        default: 1800
      ddp_probe_all_pairs:
        description: Test every pair of nodes, in N-1 rounds (N where N is odd).
        type: bool
        default: false
      ddp_probe_duration:
        description:
          - Burn the nodes in for this long after they have passed, such as V(8h) or V(90m). The limit is 14 days.
          - A node that fails is dropped, and the rest go on.
        type: str
      ddp_probe_floors:
        description:
          - For words of a card's name, the least that each figure may be. These replace the floors in docs/gpus.md.
          - The figures are C(tflops), C(burn_tflops), C(memory_gbs), C(upload_gbs) and C(download_gbs). V(0) is
            no floor.
        type: dict
        default: {}
      ddp_probe_collectives:
        description: Further collectives to sweep, of V(all_gather), V(reduce_scatter), V(broadcast) and V(all_to_all).
        type: list
        elements: str
        default: []
      ddp_probe_max_bytes:
        description: The largest message, such as V(2G). The default is 8G with V(nccl) and 4M with V(gloo).
        type: str
      ddp_probe_cpu_ranks:
        description: Ranks on each node with V(gloo). With V(nccl) there is one for each GPU.
        type: int
        default: 1
      ddp_probe_min_busbw:
        description: Floor for the peak bus bandwidth of all nodes together, in GB/s.
        type: float
      ddp_probe_min_pair_busbw:
        description: Floor for the bus bandwidth of a pair of nodes, in GB/s.
        type: float
      ddp_probe_min_bisection_busbw:
        description: Floor in GB/s for what crosses between two halves of the nodes, with all their pairs at work.
        type: float
      ddp_probe_topology:
        description:
          - A mapping from each switch's name to the nodes below it, or the keys of node labels from the spine down.
          - Without it, well-known labels or Slurm's topology are used. It orders the pairs and names switches.
        type: raw
      ddp_probe_baseline_file:
        description:
          - An earlier C(ddp_probe.json) on the controller. Falling well short of its speeds is a finding.
          - A node that it lacks is compared with the nodes of its kind. If that leaves nothing to compare, the
            probe is inconclusive.
        type: str
      ddp_probe_replay:
        description:
          - An earlier C(ddp_probe.json) on the controller. Its record of trials is judged again, under this release's
            rules and the floors, waivers and rules given now. No cluster is touched, and no node labelled or quarantined.
          - Nodes for which the record has too little are V(untested), with the cause V(record-incomplete).
        type: str
      ddp_probe_rules:
        description: JMESPath expressions that must be true of the report, as a list or a mapping from names.
        type: raw
      ddp_probe_waive:
        description:
          - Causes to report as hints, not faults. docs/causes.md marks those that may be waived.
          - A waiver hides that check's own finding, and never a failed trial or a slow node.
        type: list
        elements: str
        default: []
      ddp_probe_label_nodes:
        description: Set the label C(gpuready.cluster/probe) to each tested node's state.
        type: bool
        default: false
      ddp_probe_quarantine:
        description: Cordon or drain V(faulty) nodes, and test again and release those that we hold. Nothing is
          evicted.
        type: bool
        default: false
      ddp_probe_quarantine_limit:
        description: The most nodes that we hold in quarantine at one time.
        type: int
        default: 2
      ddp_probe_known_findings:
        description: Findings of M(gpuready.cluster.readiness_info). Their nodes are reported as faulty and not
          probed.
        type: list
        elements: dict
        default: []
      ddp_probe_known_scans:
        description: The C(scans) of M(gpuready.cluster.plan_info), which spare reading NFD's objects again.
        type: list
        elements: dict
        default: []
      ddp_probe_pass_if_all_busy:
        description: Only warn where nothing was tested because every node is busy.
        type: bool
        default: false
