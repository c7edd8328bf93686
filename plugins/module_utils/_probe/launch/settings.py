"""The `ddp_probe` options that choose the nodes and start the agents, checked before anything starts."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypedDict

from ..._base.options import is_none, typed
from ..._base.pools import label_selector, label_value
from ..._base.task import Error, Json, Params
from ..._base.text import require_name, require_variable_names, words
from ..._install.site import Images
from ..._inventory.cards import parse_vendors
from ..._inventory.scans import Scan, unpack
from ..._kube import selectors
from ..._kube.connection import Access
from ..._slurm.placement import Placement
from .. import topology
from ..settings import RunSettings, require_range
from ..settings import parse as parse_run

MOST_NODES = 8192
_ONLY_WITH = {
    "label_nodes": ("kubernetes",),
    "selector": ("kubernetes",),
    **dict.fromkeys(("queue", "like"), ("kubernetes",)),
    **dict.fromkeys(("quarantine", "partners"), ("kubernetes", "slurm")),
    **dict.fromkeys(("node_count", "nodelist", "account", "partition", "qos", "constraint", "reservation"), ("slurm",)),
    **dict.fromkeys(("modules", "venv", "container_image"), ("slurm", "ssh")),
}


class SshHost(TypedDict):
    # The command that reaches it.
    ssh: list[str]
    # Where the other agents reach it.
    address: str
    python: str | None


@dataclass(frozen=True)
class PodSettings:
    access: Access
    images: Images
    namespace: str | None
    queue: str | None
    # The name of a job in that namespace.
    like: str | None
    image: str | None
    pod: Json
    container: Json
    rdma_resources: dict[str, int] | None
    networks: list[str] | None


@dataclass(frozen=True)
class Settings(RunSettings):
    # Which nodes.
    nodes: list[str]
    node_count: int | None
    partners: int
    selector: Json | None
    topology_labels: list[str]
    vendors: list[str]
    hosts: dict[str, SshHost]
    known_scans: list[Scan] | None
    # What runs there.
    python: str
    env: dict[str, str]
    # The agent's files, by name.
    sources: dict[str, str]
    kubernetes: PodSettings
    placement: Placement
    # What follows from the result.
    label_nodes: bool
    quarantine: bool
    quarantine_limit: int
    pass_if_all_busy: bool
    fail: bool
    report_dir: str
    # For a patrol: it waits for no node, and any job may take a node from it.
    yielding: bool


def _selector(given: object) -> Json | None:
    if isinstance(given, dict):
        return {"matchLabels": label_selector("ddp_probe_selector", given)} if given else None
    if isinstance(given, list):
        given = ",".join(map(str, given))
    text = str(given or "").strip(" ,\t\r\n")
    return selectors.from_text("ddp_probe_selector", text) if text else None


def _like(given: str | None) -> tuple[str | None, str | None]:
    if not given or is_none(given):
        return None, None
    found = re.fullmatch(r"(?:([a-z0-9-]{1,63})/)?([a-z0-9][a-z0-9.-]{0,252})", given.strip().lower())
    if not found:
        raise Error(f"ddp_probe_like is {given!r}, but takes a job's namespace and name, as in train/llama.")
    return found[1], found[2]


def count_conflict(count: int, named: list[str]) -> str:
    return (
        f"ddp_probe_node_count is {count}, but {len(named)} nodes are named. Every named node is probed, "
        "and a count lets Slurm choose. Give one of them."
    )


def parse(params: Params) -> Settings:
    run_settings = parse_run(params)
    for option, lowest in (("node_count", 1), ("partners", 0), ("quarantine_limit", 0)):
        require_range(params, option, lowest, MOST_NODES)
    nodes = words(params["nodes"])
    if len(nodes) > MOST_NODES:
        raise Error(f"ddp_probe_nodes has {len(nodes)} names; the limit is {MOST_NODES}.")
    for name in nodes:
        if not re.fullmatch(r"\w[\w.:-]{0,252}", name, re.ASCII):
            raise Error(f"ddp_probe_nodes has {name!r}, which is not a node's name.")
    require_variable_names("ddp_probe_env", params["env"])
    if params["namespace"]:
        require_name("ddp_probe_namespace", params["namespace"])
    if params["queue"] and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", params["queue"]):
        raise Error(f"ddp_probe_queue is {params['queue']!r}, which is not the name of a LocalQueue.")
    for option, launchers in _ONLY_WITH.items():
        if params[option] and not is_none(str(params[option])) and params["launcher"] not in launchers:
            raise Error(
                f"ddp_probe_{option} has no effect with the {params['launcher']} launcher, "
                f"only with {' or '.join(launchers)}."
            )
    if params["launcher"] == "ssh" and params["container_image"] and params["container_runtime"] == "pyxis":
        raise Error("Pyxis needs Slurm. With the ssh launcher, set ddp_probe_container_runtime to apptainer.")
    if not all(str(count).isdigit() for count in (params["rdma_resources"] or {}).values()):
        raise Error("ddp_probe_rdma_resources must map each resource's name to a whole number.")
    selector = _selector(params["selector"])
    if nodes and selector:
        raise Error("ddp_probe_nodes and ddp_probe_selector both choose the nodes. Give one of them.")
    if nodes and params["node_count"] not in (None, len(nodes)) and not params["nodelist"]:
        raise Error(count_conflict(params["node_count"], nodes))
    if params["partners"] and not nodes:
        raise Error("ddp_probe_partners adds nodes to those of ddp_probe_nodes, which names none.")
    labels = topology.parse(params["topology"]).labels
    if labels and params["launcher"] != "kubernetes":
        raise Error("Only Kubernetes has node labels. Let ddp_probe_topology map each switch's name to its nodes.")
    namespace, like = _like(params["like"])
    pod_settings = typed(
        PodSettings,
        params,
        namespace=namespace or params["namespace"],
        like=like,
        access=Access.from_params(params),
        images=Images.from_params(params),
    )
    return typed(
        Settings,
        params,
        **vars(run_settings),
        selector=selector,
        yielding=False,
        topology_labels=labels,
        vendors=parse_vendors(params["vendors"]),
        known_scans=unpack(params["known_scans"]) or None,
        sources={
            name.removeprefix("<probe>/"): text for name, text in params["files"].items() if name.startswith("<probe>/")
        },
        kubernetes=pod_settings,
        nodes=nodes,
        env={name: label_value(value) for name, value in params["env"].items()},
        placement=Placement.from_params(params),
    )
