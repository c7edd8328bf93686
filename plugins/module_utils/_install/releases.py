"""Our Helm releases, read from Helm's own Secrets. This needs neither the program nor a chart repository."""

from __future__ import annotations

import base64
import contextlib
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._base.task import Json
from .._kube.client import Client, in_parallel
from .._kube.converge import OWNER, annotations_of, labels_of
from .._kube.kinds import SECRET, title

with contextlib.suppress(ImportError):  # It comes with kubernetes, and Connection names that.
    import yaml

# Parsing only these blocks of each document skips the megabyte of CRDs that some charts hold.
_IDENTITY = re.compile(r"^(?:apiVersion|kind|metadata):.*\n(?:(?:[ #].*)?\n)*", re.MULTILINE)


def parse_yaml(text: str) -> list[Json]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    # YAML 1.1 gives a lone = a type that PyYAML cannot build, and Prometheus's CRDs have one.
    tolerant = type("Loader", (loader,), {})
    tolerant.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)  # type: ignore[attr-defined]
    return [document for document in yaml.load_all(text, tolerant) if document]


@dataclass
class Release:
    secret: Json
    record: Json

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def namespace(self) -> str:
        return self.record["namespace"]

    @property
    def status(self) -> str:
        return self.record["info"]["status"]

    @property
    def version(self) -> str:
        return self.record["chart"]["metadata"]["version"]

    @property
    def values(self) -> Json:
        return self.record.get("config") or {}

    def objects(self, client: Client) -> dict[str, Json | None]:
        """Each object of the release by title: its live metadata, or None where it is gone."""
        documents = re.split(r"^---.*\n", self.record.get("manifest", "") + "\n", flags=re.MULTILINE)
        groups = defaultdict(list)
        for item in parse_yaml("---\n".join("".join(_IDENTITY.findall(document)) for document in documents)):
            if name := item.get("metadata", {}).get("name"):
                groups[item["apiVersion"], item["kind"], item["metadata"].get("namespace") or self.namespace].append(
                    name
                )

        def look(group: tuple[str, str, str]) -> dict[str, Json | None]:
            api_version, kind_name, namespace = group
            kind = client.kind(api_version, kind_name)
            if not kind:
                return {f"{kind_name} {name}": None for name in groups[group]}
            listed = client.items(kind, namespace, labels="app.kubernetes.io/managed-by=Helm", metadata_only=True)
            live = {item["metadata"]["name"]: item for item in listed}
            return {
                title(kind.new(name, namespace)): live.get(name) or client.get(kind, name, namespace) or None
                for name in groups[group]
            }

        return {name: item for found in in_parallel(look, list(groups)) for name, item in found.items()}

    def mark_failed(self, client: Client) -> None:
        """Helm refuses to touch a release that a killed run left pending, but upgrades a failed one."""
        self.record["info"].update(status="failed", description="Interrupted")
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(self.record).encode()))).decode()
        client.merge(self.secret, {"metadata": {"labels": {"status": "failed"}}, "data": {"release": packed}})


def find(client: Client, addon: str) -> Release | None:
    revisions = client.items(SECRET, labels=f"owner=helm,{OWNER}={addon}", metadata_only=True)
    newest = max(revisions, key=lambda secret: int(labels_of(secret)["version"]), default=None)
    secret = newest and labels_of(newest)["status"] != "uninstalled" and client.request("GET", client.path(newest))
    if not secret:
        return None
    return Release(secret, json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))


def exists(client: Client, name: str, namespace: str) -> bool:
    """Whether anyone has a release of that name."""
    return any(
        client.items(SECRET, namespace, labels=f"owner=helm,name={name},status!=uninstalled", metadata_only=True)
    )


def release_of(item: Json) -> tuple[str | None, str | None]:
    """The namespace and name of the release that an object belongs to."""
    notes = annotations_of(item)
    return notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name")


def ours(list_items: Callable[..., Iterable[Json]]) -> set[tuple[str, str]]:
    """The namespace and name of each of our releases. `list_items` is one of the client's ways to list."""
    secrets = list_items(SECRET, labels=f"owner=helm,{OWNER}", metadata_only=True)
    return {(item["metadata"]["namespace"], labels_of(item)["name"]) for item in secrets}
