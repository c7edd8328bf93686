"""Why a pod or an agent did not start."""

from __future__ import annotations

from ..cause import (
    SITE,
    UNKNOWN,
    Cause,
)

CAUSES = (
    Cause(
        "node-absent",
        UNKNOWN,
        "A node of the job never reported to rank 0.",
        "Read that node's own output. If it has none, its task never started. If it had no word from rank 0, check "
        "its network.",
    ),
    Cause(
        "fabric-unused",
        SITE,
        "The probe's pod could not use the nodes' fast network.",
        "Set ddp_probe_like to a job that works on these nodes.",
    ),
    Cause(
        "image-pull",
        SITE,
        "An image cannot be pulled.",
        "Check the image's name and tag, the pull secrets, and the node's way to the registry.",
    ),
    Cause("unschedulable", SITE, "A pod has no room.", "Make room for it, or tolerate the taint."),
    Cause(
        "evicted", SITE, "A pod was evicted or preempted.", "Free on the node what the message names, or ask for less."
    ),
    Cause("container-start", SITE, "A container cannot start.", "Correct what the message names."),
    Cause(
        "pod-refused",
        SITE,
        "Admission or a quota refuses the probe's pod.",
        "Choose a namespace that allows the pod with ddp_probe_namespace, or fit it with ddp_probe_container.",
    ),
    Cause(
        "pod-stuck",
        UNKNOWN,
        "The probe's pod did not start in time.",
        "Check the node's kubelet and CNI, or raise ddp_probe_start_timeout.",
    ),
    Cause(
        "queued", SITE, "Slurm did not start the probe's job in time.", "Try later, or raise ddp_probe_start_timeout."
    ),
    Cause(
        "agent-start",
        SITE,
        "An agent did not start.",
        "Check that the node can be reached, and that ddp_probe_python has torch 2.3 or newer there.",
    ),
    Cause(
        "agent-lost",
        UNKNOWN,
        "An agent ended or fell silent.",
        "Probe again. If it recurs, look for preemption, or a lack of memory on the node.",
    ),
    Cause("no-gpus", SITE, "No GPU is allocatable.", "Run site.yml, which installs the device plugin."),
    Cause(
        "plugin-restarting",
        SITE,
        "The node's device plugin is restarting, so its GPUs are not offered just now.",
        "Probe again when that pod is ready.",
    ),
    Cause(
        "baseline-unused",
        SITE,
        "The baseline has neither these nodes nor any of their kind, so they were not held to it.",
        "Use the report of a probe that passed on this hardware.",
    ),
    Cause(
        "interrupted",
        UNKNOWN,
        "A burn-in was stopped before its end.",
        "Its findings stand. Run it again to prove the other nodes.",
    ),
    Cause(
        "probe-error", UNKNOWN, "The probe itself could not go on.", "Correct what the message names, and probe again."
    ),
)
