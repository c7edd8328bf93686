"""Reading an earlier report as a baseline."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from ..._base.task import Error
from ..plan.history import Baseline, kind_of
from .schema import SCHEMA_VERSION

_NEEDED = ("schema_version", "backend", "nodes", "groups", "node_facts")


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"{path} is not a ddp_probe.json report: {reason}.") from None


def without_detail(text: str, path: str) -> str:
    """The little of a report that `parse` needs. The rest is dropped as it is read, and never all in memory."""

    def slim(entry: dict[str, Any]) -> dict[str, Any] | None:
        # A round, a pair, a failure or a recorded trial; a GPU or a card; a point of a burn-in.
        if (
            isinstance(entry.get("purpose"), str)
            or isinstance(entry.get("bus"), str)
            or entry.keys() == {"seconds", "figures"}
        ):
            return None
        if isinstance(entry.get("gpus"), list) and "cpu" in entry:
            return {"cpu": entry["cpu"], "gpus": entry["gpus"]}
        return entry

    with _reading(path):
        report = json.loads(text, object_hook=slim)
        return json.dumps({key: value for key, value in report.items() if key in _NEEDED})


def parse(text: str, path: str) -> Baseline:
    with _reading(path):
        report = json.loads(text)
        version, ran_with = int(report["schema_version"]), report["backend"]
        if version > SCHEMA_VERSION:
            raise Error(f"{path} has format version {version}. Upgrade the collection to read it.")
        healthy = {name: node for name, node in report["nodes"].items() if node["state"] == "healthy"}
        speeds = {name: float(node["pair_busbw"]) for name, node in healthy.items() if node.get("pair_busbw")}
        groups = [group for group in report["groups"] if group["peak_busbw"]]
        peaks = {frozenset(group["nodes"]): float(group["peak_busbw"]) for group in groups}
        kinds = {name: kind_of(facts) for name, facts in report.get("node_facts", {}).items()}
    if not speeds and not peaks:
        raise Error(f"{path} holds no speeds, so it is no baseline. Use the report of a probe that passed.")
    return Baseline(speeds, peaks, kinds, backend=ran_with)
