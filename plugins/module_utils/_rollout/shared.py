"""Fields of the objects that all nodes share. Each one's original is in the cluster's record before it is changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.data import dig, grouped, merged
from .._base.task import Json
from .._install import rollouts
from .._kube.client import FIELD_MANAGER, Client


class Field(NamedTuple):
    # The object's API path.
    path: str
    keys: tuple[str, ...]


Fields = Mapping[Field, Any]


class Shared:
    def __init__(self, client: Client, record: rollouts.Record) -> None:
        self._client, self._record = client, record

    def field(self, item: Json, *keys: str) -> Field:
        return Field(self._client.path(item), keys)

    def _originals(self, with_holds: bool = True) -> dict[Field, Any]:
        kept = (item for item in self._record.originals if with_holds or not item["hold"])
        return {Field(item["path"], tuple(item["keys"])): item["value"] for item in kept}

    def original(self, item: Json, *keys: str) -> Any:
        return self._originals().get(self.field(item, *keys), dig(item, *keys))

    def set(self, fields: Fields, hold: bool = False) -> None:
        """A hold lasts for the whole rollout, and any other value for one wave."""
        if new := fields.keys() - self._originals().keys():
            for path, keys in sorted(new):
                value = dig(self._client.request("GET", path), *keys)
                self._record.originals.append({"path": path, "keys": list(keys), "value": value, "hold": hold})
            rollouts.write(self._client, self._record)
        self._write(fields)

    def commit(self, fields: Fields) -> None:
        """Set them for good."""
        self._write(fields)
        originals = self._record.originals
        originals[:] = [item for item in originals if Field(item["path"], tuple(item["keys"])) not in fields]
        rollouts.write(self._client, self._record)

    def restore(self, with_holds: bool = False) -> None:
        self._write(self._originals(with_holds))

    def _write(self, fields: Fields) -> None:
        for same in grouped(fields, lambda field: field.path):
            live = self._client.request("GET", same[0].path)
            patch: Json = {}
            for field in same:
                if live and dig(live, *field.keys) != fields[field]:
                    section = patch
                    for key in field.keys[:-1]:
                        section = section.setdefault(key, {})
                    section[field.keys[-1]] = fields[field]
            self._hand_back(self._client.merge(live, patch, rollouts.MANAGER) if patch else live)

    def _hand_back(self, item: Json) -> None:
        """A patch takes a field from its owner. Helm 4 would then meet a conflict, and site.yml not know its own."""
        managers = dig(item, "metadata", "managedFields", default=[])
        ours = next((entry for entry in managers if entry["manager"] == rollouts.MANAGER), None)
        if ours:
            others = [entry for entry in managers if entry is not ours]
            for entry in others:
                if entry["manager"] in (FIELD_MANAGER, "helm") and "subresource" not in entry:
                    entry["fieldsV1"] = merged(entry["fieldsV1"], ours["fieldsV1"])
            self._client.merge(item, {"metadata": {"managedFields": others or [{}]}})
