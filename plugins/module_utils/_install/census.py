"""Which components a cluster has, and whose they are."""

from __future__ import annotations

from .._base.task import Json
from .._kube.client import ApiError, Client
from .._kube.converge import labels_of
from . import releases
from .components import COMPONENTS
from .provider import US, Installed
from .survey import Survey


def census(client: Client) -> dict[str, Json]:
    try:
        secrets = releases.latest_revisions(client).values()
    except ApiError as error:
        if error.status != 403:
            raise
        secrets = {}.values()  # Without the right to list Secrets, our releases show as anyone's Helm releases.
    ours = {(secret["metadata"]["namespace"], labels_of(secret)["name"]) for secret in secrets}
    survey, found = Survey(client), {}
    for name, component in COMPONENTS.items():
        if workload := survey.find(component):
            owned = (workload.namespace, workload.helm_release) in ours and not workload.tracker
            owner = US if owned else workload.manager
            found[name] = Installed(owner, workload.namespace, workload.version(component)).as_json()
    return found
