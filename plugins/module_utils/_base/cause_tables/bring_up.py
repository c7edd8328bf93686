"""Why a node or an operator is not ready."""

from __future__ import annotations

from ..cause import (
    HARDWARE,
    SITE,
    UNKNOWN,
    Cause,
)

CAUSES = (
    Cause(
        "driver-missing",
        SITE,
        "The GPU driver is not loaded.",
        "Install it, or set amd_gpu_driver_enabled or nvidia_gpu_driver_enabled.",
    ),
    Cause(
        "driver-install",
        SITE,
        "The operator has not built or loaded the driver.",
        "Read the logs of the KMM build and worker pods.",
    ),
    Cause(
        "gpu-unhealthy",
        HARDWARE,
        "AMD's exporter marks a GPU unhealthy.",
        "Read the exporter's log. An old fatal error record does this too; GPU_CPER_MAX_AGE limits its age.",
    ),
    Cause("not-scanned", SITE, "NFD's worker has published nothing about the node.", "Read that worker's log."),
    Cause(
        "not-labelled",
        SITE,
        "NFD has not labelled a node that has AMD GPUs.",
        "Read the NFD master's log, or add the card to amd_gpu_extra_pci_ids.",
    ),
    Cause("olm", SITE, "OLM is still installing an operator.", "Look at its Subscription and InstallPlan."),
    Cause(
        "olm-failed",
        SITE,
        "OLM cannot install the wanted version.",
        "Check the version, and that the catalog has this package and channel.",
    ),
    Cause("csv", SITE, "An operator's ClusterServiceVersion has not succeeded.", "Correct what OLM names."),
    Cause("not-reconciled", SITE, "An operator has not acted on our object.", "Read the operator's log."),
    Cause("no-operand", SITE, "An operator has not created a workload.", "Read the operator's log."),
    Cause("device-config-invalid", SITE, "AMD's operator refuses the DeviceConfig.", "Correct what the message names."),
    Cause(
        "mig-pending",
        SITE,
        "A MIG profile is not in effect yet.",
        "Check that the card has this profile, and read the MIG manager's log there.",
    ),
    Cause(
        "mig-failed",
        SITE,
        "A MIG profile cannot be applied.",
        "Check that the card has this profile, and read the MIG manager's log there.",
    ),
    Cause("partition-failed", SITE, "AMD's partitions cannot be applied.", "Read the partition manager's log there."),
    Cause("not-shared", SITE, "Time-slicing is not in effect.", "Read the device plugin's log there."),
    Cause("rdma-failed", SITE, "The Network Operator refuses one of our objects.", "Read the Network Operator's log."),
    Cause(
        "rdma-missing",
        UNKNOWN,
        "A node offers fewer RDMA adapters than it should.",
        "Check its adapters' links and driver.",
    ),
    Cause("no-ipam", SITE, "The Network Operator has not installed nv-ipam.", "Read its log."),
    Cause("no-pod", SITE, "A DaemonSet has no pod on the node.", "Look at it with `kubectl describe`."),
    Cause("operand-not-ready", SITE, "An operand's pod is not ready.", "Look at it with `kubectl describe`."),
    Cause(
        "crash-loop", SITE, "A container keeps crashing.", "Read that container's log with `kubectl logs --previous`."
    ),
    Cause(
        "rollout", SITE, "A Deployment, DaemonSet or policy has not rolled out.", "Look at it with `kubectl describe`."
    ),
    Cause(
        "taint",
        SITE,
        "An operand does not tolerate the node's taint.",
        "Add it to the role's tolerations, or remove the taint.",
    ),
    Cause(
        "no-sandbox",
        SITE,
        "The container runtime cannot set a pod up.",
        "Check the node's CNI, and that its container runtime has the handler that the message names.",
    ),
    Cause(
        "pods-refused",
        SITE,
        "Admission or a quota refuses a workload's pods.",
        "Give the namespace the quota or the pod security level that the message asks for.",
    ),
)
