"""The one function that makes the cluster's objects match ours."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence

from .._base.data import contains, dig, merged
from .._base.task import Change, Error, Json, Task
from .client import FIELD_MANAGER, ApiError, Client, in_parallel
from .kinds import CONFIG_MAP, SECRET, Kind, title
from .watch import Watcher

OWNER = "gpuready.cluster/owner"
_DIGEST = "gpuready.cluster/digest"
# Argo CD's default mark is a label that Helm charts set too, so it counts only on an object that is otherwise ours.
_GITOPS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
}
_DELETE_SECONDS = 300


def labels_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def gitops_tool(item: Json) -> str | None:
    marks = {**labels_of(item), **annotations_of(item)}
    tool = next((tool for mark, tool in _GITOPS.items() if mark in marks), None)
    return tool or ("Argo CD" if OWNER in marks and "app.kubernetes.io/instance" in marks else None)


def is_ours(item: Json) -> bool:
    return OWNER in labels_of(item) and not gitops_tool(item)


def converge(
    client: Client,
    task: Task,
    owner: str,
    objects: Sequence[Json],
    prune: Iterable[Kind] = (),
    spare: Iterable[str] = (),
) -> None:
    """Apply `objects` in order, and remove `owner`'s other objects of the kinds in `prune`, but for those in `spare`.

    The server checks every change before the first is made.
    """
    wanted = [_stamped(item, owner) for item in objects]
    unwanted = surplus(client, owner, prune, {*map(title, wanted), *spare})
    plans = in_parallel(lambda item: _plan(client, task, item), wanted)
    remove(client, task, unwanted)
    for item, change in zip(wanted, plans):
        if change:
            if not task.check:
                client.apply(item)
            task.record(change)


def surplus(client: Client, owner: str, kinds: Iterable[Kind], keep: Collection[str] = ()) -> list[Json]:
    """`owner`'s objects, in the order of `kinds`, but for those with a title in `keep`."""
    lists = in_parallel(lambda kind: list(client.items(kind, labels=f"{OWNER}={owner}")), kinds)
    return [item for items in lists for item in items if is_ours(item) and title(item) not in keep]


def remove(client: Client, task: Task, objects: Iterable[Json]) -> None:
    """Delete in order, letting each object's finalizers finish before the next goes."""
    for item in objects:
        task.record(Change("delete", title(item), _shown(item), {}))
        if not task.check:
            client.delete(item)
            _await_gone(client, item)


def config_maps_named_in(items: Iterable[Json]) -> set[str]:
    """The titles of the ConfigMaps that operators' objects need. One that GitOps took over still needs ours."""
    return {
        title(CONFIG_MAP.new(name, item["metadata"].get("namespace")))
        for item in items
        for section in item.get("spec", {}).values()
        if (name := dig(section, "config", "name"))
    }


def root_owner(client: Client, item: Json) -> Json:
    """The object at the top of the chain of owners."""
    for link in item["metadata"].get("ownerReferences", []):
        kind = client.kind(link["apiVersion"], link["kind"])
        if kind and (owner := client.get(kind, link["name"], item["metadata"].get("namespace"))):
            return root_owner(client, owner)
    return item


def _await_gone(client: Client, item: Json) -> None:
    kind, metadata = client.kind(item["apiVersion"], item["kind"]), item["metadata"]
    if kind:
        with Watcher(client) as watcher:
            left = watcher.objects(
                kind, namespace=metadata.get("namespace"), fields=f"metadata.name={metadata['name']}"
            )
            if not watcher.until(lambda: not any(left), _DELETE_SECONDS):
                raise Error(f"{title(item)} is still being deleted. Check that the operator of its finalizer runs.")


def _stamped(item: Json, owner: str) -> Json:
    # The digest shows when a field was taken out of ours, which comparing values cannot.
    digest = hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:16]
    return merged(item, {"metadata": {"labels": {OWNER: owner}, "annotations": {_DIGEST: digest}}})


def _plan(client: Client, task: Task, item: Json) -> Change | None:
    live = client.request("GET", client.path(item)) if client.kind(item["apiVersion"], item["kind"]) else {}
    if live and (tool := gitops_tool(live)):
        task.warn(f"{title(item)} is tracked by {tool}, so it is left as it is.")
        return None
    if live and labels_of(live).get(OWNER) != labels_of(item)[OWNER]:
        raise Error(f"{title(item)} exists and is someone else's. Remove it, or choose another name.")
    if dig(live, "metadata", "deletionTimestamp"):
        _await_gone(client, live)
        live = {}
    if contains(live, item):
        return None
    try:
        after, validated = client.apply(item, dry_run=True), True
    except ApiError as error:
        # Its kind or namespace comes earlier in this run, or the account may only read.
        expected = error.status == 404 or (task.check and error.status == 403)
        # An upgrade that is only planned so far may bring the fields that the server does not know yet.
        too_early = task.check and not all(change.validated for change in task.changes)
        if not (expected or too_early):
            raise
        after, validated = merged(live, item), False
    if validated and live and (_shown(live), live.get("data")) == (_shown(after), after.get("data")):
        return None
    removes = removed_paths(live.get("spec", {}), after.get("spec", {}))
    return Change("update" if live else "create", title(item), _shown(live), _shown(after), validated, removes)


def removed_paths(before: Json, after: Json) -> tuple[str, ...]:
    """The fields that go, and the switches that are turned off."""
    paths = []
    for key, value in before.items():
        if isinstance(value, dict) and isinstance(after.get(key), dict):
            paths += [f"{key}.{inner}" for inner in removed_paths(value, after[key])]
        elif key not in after or (value is True and after[key] is False):
            paths.append(key)
    return tuple(paths)


def our_spec(live: Json) -> Json:
    """The part of an object's spec that we applied, without others' fields and the server's defaults."""

    def owned(value: Json, fields: Json) -> Json:
        return {
            key: owned(item, fields[f"f:{key}"]) if isinstance(item, dict) and fields[f"f:{key}"] else item
            for key, item in value.items()
            if f"f:{key}" in fields
        }

    for entry in dig(live, "metadata", "managedFields", default=[]):
        if entry["manager"] == FIELD_MANAGER:
            return owned(live, entry["fieldsV1"]).get("spec", {})
    return {}


def _shown(item: Json) -> Json:
    """The object without what the server keeps for itself, and without a Secret's values."""
    if not item:
        return {}
    annotations = {key: value for key, value in annotations_of(item).items() if key != _DIGEST}
    metadata = {"name": item["metadata"]["name"], "labels": labels_of(item), "annotations": annotations}
    hidden = {"data": dict.fromkeys(item.get("data", {}), "********")} if item["kind"] == SECRET.name else {}
    return {**{key: value for key, value in item.items() if key != "status"}, "metadata": metadata, **hidden}
