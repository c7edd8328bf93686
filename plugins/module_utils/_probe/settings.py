"""The `ddp_probe` options that say what to run and how to judge it, whichever launcher starts the agents."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Literal

from .._base.causes import WAIVABLE
from .._base.findings import Finding
from .._base.options import is_none, seconds_in, typed
from .._base.task import Error, Json, Params
from .._base.text import did_you_mean, words
from . import topology
from .method import COLLECTIVES, GIB, KIB
from .plan.checks import Rule, Source, checks_from
from .plan.expected import Overrides
from .plan.policy import Policy
from .report import baseline, rules

_LONGEST_DAYS = 14
# Option, lowest, highest.
_RANGES = (
    ("step_timeout", 1, 3600),
    ("start_timeout", 1, 86400),
    ("cpu_ranks", 1, 64),
    ("min_busbw", 0, math.inf),
    ("min_pair_busbw", 0, math.inf),
    ("min_bisection_busbw", 0, math.inf),
)
LauncherName = Literal["kubernetes", "slurm", "ssh", "local", "standalone"]


@dataclass(frozen=True)
class RunSettings:
    launcher: LauncherName
    policy: Policy
    known_findings: list[Finding]
    collectives: list[str]
    max_bytes: int | None
    step_timeout: float
    start_timeout: int
    # Seconds of burn-in.
    duration: int
    rules: list[rules.Rule]


def require_range(params: Params, option: str, lowest: float, highest: float) -> None:
    if params[option] is not None and not lowest <= params[option] <= highest:
        raise Error(f"ddp_probe_{option} is {params[option]}, but must be from {lowest} to {highest}.")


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


def replay_path(params: Params) -> str | None:
    """The report to judge again, in place of running a probe."""
    path = (params.get("replay") or "").strip()
    return None if is_none(path) else path or None


def _policy(params: Params) -> Policy:
    path = None if is_none(params["baseline_file"]) else params["baseline_file"]
    earlier = baseline.parse(params["files"][path], path) if path else None
    # A replay takes its backend from the record.
    if earlier and earlier.backend != params["backend"] and not replay_path(params):
        raise Error(f"{path} was measured with {earlier.backend}, so it is no baseline for {params['backend']}.")
    return Policy(
        backend=params["backend"],
        cpu_ranks=params["cpu_ranks"] if params["backend"] == "gloo" else 1,
        all_pairs=params["all_pairs"],
        min_busbw=params["min_busbw"],
        min_pair_busbw=params["min_pair_busbw"],
        waived=frozenset(_chosen("waive", params["waive"], list(WAIVABLE))),
        baseline=earlier,
        floors=_floors(params["floors"]),
        min_bisection=params["min_bisection_busbw"],
        switches=topology.parse(params["topology"]).switches,
    )


def parse(params: Params) -> RunSettings:
    for option, lowest, highest in _RANGES:
        require_range(params, option, lowest, highest)
    collectives = ["all_reduce", *_chosen("collectives", params["collectives"], list(COLLECTIVES))]
    return typed(
        RunSettings,
        params,
        policy=_policy(params),
        known_findings=list(map(Finding.from_json, params["known_findings"])),
        collectives=list(dict.fromkeys(collectives)),
        duration=seconds_in("ddp_probe_duration", params["duration"], _LONGEST_DAYS),
        max_bytes=_size(params["max_bytes"]),
        rules=rules.parse(params["rules"]),
    )
