"""An earlier report, as the speeds to keep up with."""

from __future__ import annotations

import json

from ..._base.task import Error, Json

SCHEMA_VERSION = 1


def parse(text: str, path: str, backend: str) -> Json:
    """Each healthy node's pair speed, and the peak of each set of nodes that ran together."""
    try:
        report = json.loads(text)
        version, ran_with = int(report["schema_version"]), report["backend"]
        if version > SCHEMA_VERSION:
            raise Error(f"{path} has format version {version}. Upgrade the collection to read it.")
        healthy = {name: node for name, node in report["nodes"].items() if node["state"] == "healthy"}
        speeds = {name: float(node["pair_busbw"]) for name, node in healthy.items() if node.get("pair_busbw")}
        groups = [group for group in report["groups"] if group["peak_busbw"]]
        peaks = {frozenset(group["nodes"]): float(group["peak_busbw"]) for group in groups}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"{path} is not a ddp_probe.json report: {reason}.") from None
    if ran_with != backend:
        raise Error(f"{path} was measured with {ran_with}, so it is no baseline for {backend}.")
    if not speeds and not peaks:
        raise Error(f"{path} holds no speeds, so it is no baseline. Use the report of a probe that passed.")
    return {"nodes": speeds, "peaks": peaks}
