"""The `gpu_patrol` options, checked before anything starts."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.options import seconds_in, typed
from .._base.task import Error, Params
from .._base.text import require_name, words
from .._probe.launch.settings import MOST_NODES
from .history import KEPT_DAYS


@dataclass(frozen=True)
class Settings:
    node_count: int | None
    # Seconds.
    max_age: int
    max_silence: int
    reset: list[str]
    namespace: str | None
    monitoring: str | None
    dir: str
    textfile: str | None


def parse(params: Params) -> Settings:
    if params["node_count"] is not None and not 2 <= params["node_count"] <= MOST_NODES:
        raise Error(f"gpu_patrol_node_count is {params['node_count']}, but must be from 2 to {MOST_NODES}.")
    if params["namespace"]:
        require_name("gpu_patrol_namespace", params["namespace"])
    if params["textfile"] and not params["textfile"].endswith(".prom"):
        raise Error("gpu_patrol_textfile must end in .prom, or node-exporter does not read it.")
    times = {name: seconds_in(f"gpu_patrol_{name}", params[name], KEPT_DAYS) for name in ("max_age", "max_silence")}
    for name, seconds in times.items():
        if not seconds:
            raise Error(f"gpu_patrol_{name} must be a time of more than 0, such as 7d.")
    return typed(Settings, params, reset=words(params["reset"]), **times)
