"""The `ddp_probe` options, checked before anything starts."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Literal, TypedDict

from .._base.causes import WAIVABLE
from .._base.findings import Finding
from .._base.options import is_none, seconds_in, typed
from .._base.pools import label_selector, label_value
from .._base.task import Error, Json, Params
from .._base.text import did_you_mean, require_name, require_variable_names, words
from .._install.site import Images
from .._inventory.cards import parse_vendors
from .._inventory.scans import Scan, unpack
from .._kube import selectors
from .._kube.connection import Access
from .._slurm.placement import Placement
from . import topology
from .method import COLLECTIVES, GIB, KIB
from .plan.checks import Rule, Source, checks_from
from .plan.expected import Overrides
from .plan.ledger import Policy
from .report import baseline, rules

MOST_NODES = 8192
_LONGEST_DAYS = 14
# Option, lowest, highest.
_RANGES = (
    ("step_timeout", 1, 3600),
    ("start_timeout", 1, 86400),
    ("node_count", 1, MOST_NODES),
    ("partners", 0, MOST_NODES),
    ("cpu_ranks", 1, 64),
    ("quarantine_limit", 0, MOST_NODES),
    ("min_busbw", 0, math.inf),
    ("min_pair_busbw", 0, math.inf),
    ("min_bisection_busbw", 0, math.inf),
)
_ONLY_WITH = {
    "label_nodes": ("kubernetes",),
    "selector": ("kubernetes",),
    **dict.fromkeys(("queue", "like"), ("kubernetes",)),
    **dict.fromkeys(("quarantine", "partners"), ("kubernetes", "slurm")),
    **dict.fromkeys(("node_count", "nodelist", "account", "partition", "qos", "constraint", "reservation"), ("slurm",)),
    **dict.fromkeys(("modules", "venv", "container_image"), ("slurm", "ssh")),
}


LauncherName = Literal["kubernetes", "slurm", "ssh", "local", "standalone"]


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
class Settings:
    launcher: LauncherName
    policy: Policy
    # Which nodes.
    nodes: list[str]
    node_count: int | None
    partners: int
    selector: Json | None
    topology_labels: list[str]
    vendors: list[str]
    hosts: dict[str, SshHost]
    known_findings: list[Finding]
    known_scans: list[Scan] | None
    # What runs there.
    python: str
    env: dict[str, str]
    # The agent's files, by name.
    sources: dict[str, str]
    kubernetes: PodSettings
    placement: Placement
    collectives: list[str]
    max_bytes: int | None
    step_timeout: float
    start_timeout: int
    # Seconds of burn-in.
    duration: int
    # What follows from the result.
    rules: list[rules.Rule]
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


def _chosen(option: str, given: list[str], known: list[str]) -> list[str]:
    spellings = {re.sub("[-_]", "", name): name for name in known}
    for word in words(given):
        if re.sub("[-_]", "", word.lower()) not in spellings:
            raise Error(f"ddp_probe_{option} has {word!r}, but takes {', '.join(known)}.{did_you_mean(word, known)}")
    return [spellings[re.sub("[-_]", "", word.lower())] for word in words(given)]


def _size(text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KMG]?)I?B?", text.strip().upper())
    size = round(float(found[1]) * KIB ** " KMG".index(found[2] or " ")) if found else 0
    if not KIB <= size <= 64 * GIB:
        raise Error(f"ddp_probe_max_bytes is {text!r}, but must be a size from 1K to 64G.")
    return size


def _floors(given: Json) -> Overrides:
    figures = [check.name for check in checks_from(Source.EACH_GPU) if check.rule is Rule.FAST_ENOUGH]
    floors: dict[str, dict[str, float]] = {}
    for model, own in given.items():
        if not isinstance(own, dict) or not re.search(r"[^\W_]", str(model)):
            raise Error(
                f"ddp_probe_floors must map each card's name to its floors, as in H100: {{tflops: 600}}. See {model!r}."
            )
        for figure, value in own.items():
            (name,) = _chosen("floors", ["_".join(words([str(figure)])) or "?"], figures)
            if not re.fullmatch(r"\d{1,9}(\.\d+)?", str(value).strip()):
                raise Error(f"ddp_probe_floors has {value!r} for {figure} of {model}, but takes a number from 0 on.")
            floors.setdefault(str(model), {})[name] = float(value)
    return floors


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
    for option, lowest, highest in _RANGES:
        if params[option] is not None and not lowest <= params[option] <= highest:
            raise Error(f"ddp_probe_{option} is {params[option]}, but must be from {lowest} to {highest}.")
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
    path = None if is_none(params["baseline_file"]) else params["baseline_file"]
    places = topology.parse(params["topology"])
    if places.labels and params["launcher"] != "kubernetes":
        raise Error("Only Kubernetes has node labels. Let ddp_probe_topology map each switch's name to its nodes.")
    policy = Policy(
        backend=params["backend"],
        cpu_ranks=params["cpu_ranks"] if params["backend"] == "gloo" else 1,
        all_pairs=params["all_pairs"],
        min_busbw=params["min_busbw"],
        min_pair_busbw=params["min_pair_busbw"],
        waived=frozenset(_chosen("waive", params["waive"], list(WAIVABLE))),
        baseline=baseline.parse(params["files"][path], path, params["backend"]) if path else None,
        floors=_floors(params["floors"]),
        min_bisection=params["min_bisection_busbw"],
        switches=places.switches,
    )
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
        selector=selector,
        yielding=False,
        topology_labels=places.labels,
        vendors=parse_vendors(params["vendors"]),
        known_findings=list(map(Finding.from_json, params["known_findings"])),
        known_scans=unpack(params["known_scans"]) or None,
        sources={
            name.removeprefix("<probe>/"): text for name, text in params["files"].items() if name.startswith("<probe>/")
        },
        kubernetes=pod_settings,
        policy=policy,
        nodes=nodes,
        collectives=list(
            dict.fromkeys(["all_reduce", *_chosen("collectives", params["collectives"], list(COLLECTIVES))])
        ),
        duration=seconds_in("ddp_probe_duration", params["duration"], _LONGEST_DAYS),
        max_bytes=_size(params["max_bytes"]),
        env={name: label_value(value) for name, value in params["env"].items()},
        rules=rules.parse(params["rules"]),
        placement=Placement.from_params(params),
    )
