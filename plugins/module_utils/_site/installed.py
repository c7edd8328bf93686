"""Which addons a cluster has, and whose they are."""

from __future__ import annotations

from .._install import releases
from .._install.provider import US, Installed
from .._install.workloads import Workloads
from .._kube.client import Client
from .._kube.converge import OWNER, is_ours
from .._kube.kinds import SUBSCRIPTION
from .components import ADDONS


def installed_addons(client: Client) -> dict[str, Installed]:
    subscriptions = filter(is_ours, client.items_if_allowed(SUBSCRIPTION, labels=OWNER))
    # Without the right to list Secrets, our releases show as anyone's Helm releases.
    ours = releases.ours(client.items_if_allowed)
    ours |= {(item["metadata"]["namespace"], item["spec"]["name"]) for item in subscriptions}
    workloads, found = Workloads(client), {}
    for name, addon in ADDONS.items():
        if workload := workloads.find(addon):
            source = addon.package.name if addon.package and workload.manager == "OLM" else workload.helm_release
            owner = US if (workload.namespace, source) in ours and not workload.tracker else workload.manager
            found[name] = Installed(owner, workload.namespace, workload.version(addon))
    return found
