"""An API server and a Helm that exist only in memory. The lab's real ones are the judge; these are for speed."""

import base64
import contextlib
import copy
import gzip
import itertools
import json
import re
from types import SimpleNamespace
from urllib.parse import unquote

from plugins.module_utils._base.data import dig, merged
from plugins.module_utils._kube import kinds, selectors
from plugins.module_utils._kube.client import ApiError, Client
from plugins.module_utils._kube.converge import labels_of
from plugins.module_utils._kube.kinds import SECRET, group_path, title

KINDS = [
    kind
    for kind in (*kinds.KNOWN.values(), kinds.NODE_FEATURE_RULE)
    if not re.search("openshift|operators.coreos", kind.api_version)
]


class _Answer(list):
    def __init__(self, body=None, lines=()):
        super().__init__(lines)
        self.data = json.dumps(body).encode()


def _fields(item):
    return {f"f:{key}": _fields(value) if isinstance(value, dict) else {} for key, value in item.items()}


def _without(item, fields):
    kept = {}
    for key, value in item.items():
        owned = fields.get(f"f:{key}")
        if owned is None or (owned and (value := _without(value, owned))):
            kept[key] = value
    return kept


def _without_nulls(item):
    return {k: _without_nulls(v) if isinstance(v, dict) else v for k, v in item.items() if v is not None}


class MemoryClient(Client):
    def __init__(self):
        super().__init__(SimpleNamespace(host="memory", cluster_name="memory", default_namespace=lambda: "default"))
        self.objects, self.events, self.reads = {}, [], []
        self._numbers = itertools.count(1)
        # The oldest version from which a watch can still start.
        self.oldest = 0

    def add(self, *items):
        for item in items:
            self._store(item)

    def writes_since(self, count):
        return [(action, title(item)) for action, item in self.events[count:] if item["kind"] != "Lease"]

    def all(self, kind):
        return [item for item in self.objects.values() if item["kind"] == kind.name]

    def _store(self, item):
        item, new = copy.deepcopy(item), title(item) not in self.objects
        item["metadata"].setdefault("uid", f"uid-{next(self._numbers)}")
        item["metadata"]["resourceVersion"] = str(len(self.events) + 1)
        self.objects[title(item)] = item
        self.events.append(("ADDED" if new else "MODIFIED", item))
        return item

    def open(self, method, path, query=None, body=None, headers=None):
        query, headers = query or {}, headers or {}
        if served := [kind for kind in KINDS if path == group_path(kind.api_version)]:
            resources = [
                {"kind": k.name, "name": k.plural, "namespaced": k.namespaced, "verbs": ["list"]} for k in served
            ]
            return _Answer({"resources": resources})
        if path == "/apis":
            return _Answer({"groups": [{"preferredVersion": {"groupVersion": "apps/v1"}}]})
        for kind in KINDS:
            pattern = f"{group_path(kind.api_version)}(?:/namespaces/([^/]+))?/{kind.plural}(?:/([^/]+))?"
            if found := re.fullmatch(pattern, path):
                namespace, name = found[1], found[2] and unquote(found[2])
                if method == "GET" and not name:
                    return self._list(kind, namespace, query, headers)
                return _Answer(self._one(method, kind.new(name or "", namespace), query, body, headers))
        raise ApiError(404, f"There is no {path}.")

    def _list(self, kind, namespace, query, headers):
        selector = selectors.from_text("selector", query.get("labelSelector") or "")
        fields = re.findall(r"([\w.]+)(!?=)([^,]*)", query.get("fieldSelector") or "")

        def matches(item):
            placed = item["kind"] == kind.name and (not namespace or item["metadata"].get("namespace") == namespace)
            fitting = all((dig(item, *key.split(".")) == value) == (sign == "=") for key, sign, value in fields)
            return placed and fitting and selectors.selects(selector, labels_of(item))

        if query.get("watch"):
            start = int(query["resourceVersion"])
            events = [{"type": action, "object": item} for action, item in self.events[start:] if matches(item)]
            events = [{"type": "ERROR", "object": {}}] if start < self.oldest else events
            return _Answer(lines=[json.dumps(event).encode() + b"\n" for event in events])
        items, metadata = list(filter(matches, list(self.objects.values()))), {"resourceVersion": str(len(self.events))}
        if "as=Table" in headers.get("Accept", ""):
            return _Answer({"metadata": metadata, "rows": [{"cells": [item["metadata"]["name"]]} for item in items]})
        self.reads += map(title, items)
        return _Answer({"metadata": metadata, "items": items})

    def _one(self, method, identity, query, body, headers):
        if method == "POST":
            metadata = body["metadata"]
            name = metadata.get("name") or f"{metadata['generateName']}{next(self._numbers)}"
            return self._store(merged(body, {"metadata": {"name": name}}))
        live = self.objects.get(title(identity))
        if method == "PATCH" and "apply" in headers["Content-Type"]:
            entries = {entry["manager"]: entry for entry in dig(live, "metadata", "managedFields", default=[])}
            after = merged(_without(live or {}, dig(entries, query["fieldManager"], "fieldsV1", default={})), body)
            entries[query["fieldManager"]] = {"manager": query["fieldManager"], "fieldsV1": _fields(body)}
            after = merged(after, {"metadata": {"managedFields": list(entries.values())}})
            return after if query["dryRun"] else self._store(after)
        if not live:
            raise ApiError(404, f"There is no {title(identity)}.")
        if method == "PATCH":
            return self._store(_without_nulls(merged(live, body)))
        if method == "DELETE":
            del self.objects[title(live)]
            self.events.append(("DELETED", merged(live, {"metadata": {"resourceVersion": str(len(self.events) + 1)}})))
        return live


class MemoryHelm:
    """It keeps releases as Helm does, and renders nothing."""

    version = (4, 0)

    def __init__(self, client):
        self.client, self.calls = client, []

    @contextlib.contextmanager
    def __call__(self, *_):
        yield self

    def pull(self, repository, chart, version):
        return version

    def own_crds(self, chart):
        return []

    def run(self, action, *words, stdin=""):
        name, namespace = words[1 if action == "upgrade" else 0], words[words.index("--namespace") + 1]
        self.calls.append((action, name))
        secret = SECRET.new(f"sh.helm.release.v1.{name}", namespace)
        if action == "uninstall":
            self.client.delete(secret)
            return
        record = {"name": name, "namespace": namespace, "info": {"status": "deployed"}, "config": json.loads(stdin)}
        record["chart"] = {"metadata": {"version": words[2]}}
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode()))).decode()
        labels = dict(
            [words[words.index("--labels") + 1].split("=")], owner="helm", name=name, version="1", status="deployed"
        )
        self.client.add(merged(secret, {"metadata": {"labels": labels}, "data": {"release": packed}}))
