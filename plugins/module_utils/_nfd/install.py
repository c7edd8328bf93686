"""The one NFD that AMD's and NVIDIA's operators share."""

from __future__ import annotations

import json

from .._base.data import dig, merged
from .._base.task import Error, Json, Task
from .._install.installer import Installer
from .._install.provider import Installed, Request
from .._kube.client import Client
from .._kube.converge import converge, is_ours
from .._kube.kinds import NFD_INSTANCE, NODE_FEATURE_RULE, Kind
from .addons import NFD, RULE_KINDS

# NVIDIA's operators select on pci-10de.present and pci-15b3.present, which exist only with `vendor` as the sole field.
# NFD's default classes leave out network cards (02).
WORKER_CONFIG = {
    "sources": {"pci": {"deviceClassWhitelist": ["02", "03", "0b40", "12"], "deviceLabelFields": ["vendor"]}}
}
VALUES = {
    # A tainted GPU node that NFD never scans would never be seen.
    "worker": {"tolerations": [{"operator": "Exists"}], "config": WORKER_CONFIG},
    "master": {"config": {"extraLabelNs": ["nvidia.com"]}},
}


def install(installer: Installer, request: Request) -> Installed:
    client, placed = installer.client, installer.ensure(NFD, request, VALUES)
    # OpenShift's operator runs nothing until it is given an instance.
    if installer.openshift and (placed.ours or placed.owner == "OLM") and all(map(is_ours, client.items(NFD_INSTANCE))):
        converge(client, installer.task, NFD.name, [instance(placed.namespace, request.values)])
    return placed


def instance(namespace: str, values: Json) -> Json:
    """It names no image: one that does not match the cluster's release keeps the master from starting."""
    chosen = merged(VALUES, values)
    spec = {
        "operand": {"workerTolerations": chosen["worker"]["tolerations"]},
        "workerConfig": {"configData": json.dumps(chosen["worker"]["config"])},
        "extraLabelNs": chosen["master"]["config"]["extraLabelNs"],
    }
    return NFD_INSTANCE.new("nfd-instance", namespace, spec=spec)


def rule_kind(client: Client) -> Kind | None:
    return client.first_served(*RULE_KINDS)


def require_rules(client: Client, task: Task) -> Kind:
    kind = rule_kind(client)
    if not kind and not task.check:
        raise Error("The cluster has no Node Feature Discovery. Run the nfd role first.")
    return kind or NODE_FEATURE_RULE


def check_values(values: Json) -> None:
    fields = dig(merged(VALUES, values), "worker", "config", "sources", "pci", "deviceLabelFields", default=[])
    if sorted(fields) not in (["vendor"], ["class", "vendor"]):
        raise Error(
            f"nfd_values sets deviceLabelFields to {fields}. "
            f"That renames the labels on which NVIDIA's operands select, "
            "and stops them. Use a NodeFeatureRule for labels of your own."
        )
