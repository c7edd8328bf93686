"""Reading very large objects from the API server's cache.

To page by `limit`, a server may decode every object from etcd again, which costs it seconds and gigabytes. Its cache
knows no paging, so a list is cut into slices by a label that holds each object's name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._base.data import dig
from .._base.task import Json
from .client import Client, in_parallel
from .kinds import Kind

T = TypeVar("T")
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_CACHED = {"resourceVersion": "0"}
_SLICE, _SLICES_AT_ONCE = 40, 4
_LONGEST_LABEL = 63


def names(client: Client, kind: Kind) -> tuple[list[str], str]:
    """The objects' names, and the version of that list. No part of an object is sent."""
    table = client.request("GET", kind.path(), {**_CACHED, "includeObject": "None"}, Accept=_TABLE)
    return [row["cells"][0] for row in table.get("rows") or ()], dig(table, "metadata", "resourceVersion", default="")


def in_slices(client: Client, kind: Kind, name_label: str, reduce: Callable[[Json], T]) -> tuple[dict[str, T], str]:
    """The reduced objects by uid, and a version from which a watch misses nothing that changed meanwhile."""
    every, version = names(client, kind)
    valid = [name for name in every if len(name) <= _LONGEST_LABEL]

    def read(start: int) -> dict[str, T]:
        query = {**_CACHED, "labelSelector": f"{name_label} in ({','.join(valid[start : start + _SLICE])})"}
        items = client.request("GET", kind.path(), query).get("items") or ()
        return {item["metadata"]["uid"]: reduce(item) for item in items}

    slices = in_parallel(read, range(0, len(valid), _SLICE), _SLICES_AT_ONCE)
    return {uid: item for found in slices for uid, item in found.items()}, version
