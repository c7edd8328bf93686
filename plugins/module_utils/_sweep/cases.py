"""From a matrix to its cases."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._base.pools import label_value
from .._base.task import Error, Params
from .._base.text import did_you_mean, nearest

MOST_CASES = 10_000
# As axes, these are the job's shape too.
LAYOUT = ("nodes", "gpus_per_node")
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


class Layout(NamedTuple):
    nodes: int
    gpus_per_node: int


@dataclass(frozen=True)
class Case:
    id: str
    params: dict[str, Any]
    layout: Layout
    argv: list[str]
    env: dict[str, str]
    # The case that differs only in having the next smaller size.
    smaller: str | None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def axes_of(matrix: Mapping[str, Any]) -> dict[str, list[Any]]:
    """A value is known by its text, so a survey's "8" and a file's 8 are one case."""
    axes = {}
    for name, given in matrix.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name in ("gpus", "output_dir"):
            raise Error(
                f"slurm_sweep_matrix has the axis {name!r}. Name it with letters, digits and _, "
                f"and not gpus or output_dir."
            )
        if isinstance(given, str):
            given = [word.strip() for word in given.split(",")]
        listed = given if isinstance(given, list) else [given]
        if not listed or any(
            value is None or isinstance(value, (list, dict)) or "\0" in str(value) for value in listed
        ):
            raise Error(f"The axis {name} needs a list of numbers or texts.")
        axes[name] = list({label_value(value): value for value in listed}.values())
    if (count := math.prod(map(len, axes.values()))) > MOST_CASES:
        raise Error(f"slurm_sweep_matrix has {count} cases; the limit is {MOST_CASES}. Split it into several sweeps.")
    return axes


def _exclusions(given: list[dict[str, Any]], axes: Mapping[str, list[Any]]) -> list[dict[str, set[str]]]:
    rules = [
        {name: set(map(label_value, value if isinstance(value, list) else [value])) for name, value in rule.items()}
        for rule in given
    ]
    for name, values in (item for rule in rules for item in rule.items()):
        if name not in axes:
            raise Error(f"slurm_sweep_exclude names {name}, which is no axis.{did_you_mean(name, axes)}")
        if unknown := values - set(map(label_value, axes[name])):
            raise Error(f"slurm_sweep_exclude has {name}: {min(unknown)}, which the matrix lacks.")
    return list(filter(None, rules))


def _by_size(axes: dict[str, list[Any]], size_axis: str) -> None:
    if size_axis not in axes:
        raise Error(f"slurm_sweep_size_axis is {size_axis}, which is no axis.{did_you_mean(size_axis, axes)}")
    # Sizes that are not numbers are taken to be listed from small to large.
    if all(re.fullmatch(r"\d+(\.\d+)?", str(value)) for value in axes[size_axis]):
        axes[size_axis].sort(key=float)


def _check_placeholders(texts: list[str], known: list[str]) -> None:
    """Braces are common in arguments, so only a near miss is an error."""
    for name in {name for text in texts for name in _PLACEHOLDER.findall(text)} - set(known):
        if close := nearest(name, known, cutoff=0.7):
            raise Error(f"The sweep uses {{{name}}}, which is no axis. Did you mean {{{close}}}?")


def _layout(texts: Mapping[str, str]) -> Layout:
    if not all(texts[name].isdecimal() for name in LAYOUT) or not int(texts["nodes"]):
        raise Error(
            f"nodes is {texts['nodes']} and gpus_per_node is {texts['gpus_per_node']}. "
            f"Both must be whole numbers, and nodes at least 1."
        )
    return Layout(*(int(texts[name]) for name in LAYOUT))


def expand(params: Params, setting: Mapping[str, object]) -> list[Case]:
    """`setting` is all else that a result depends on. It is part of each id, so a changed sweep reuses nothing."""
    command, size_axis = params["command"], params["size_axis"]
    if (
        not isinstance(command, list)
        or not command
        or any(word is None or isinstance(word, (list, dict)) for word in command)
    ):
        raise Error(
            'slurm_sweep_command must be a list of words, with placeholders in quotes: [python, bench.py, "{size}"].'
        )
    axes = axes_of(params["matrix"])
    rules = _exclusions(params["exclude"], axes)
    if size_axis:
        _by_size(axes, size_axis)
    words, env = list(map(label_value, command)), {name: label_value(value) for name, value in params["env"].items()}
    _check_placeholders([*words, *env.values()], [*axes, *LAYOUT, "gpus", "output_dir"])
    cases, last = [], dict[object, str]()
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values))
        own = {name: label_value(value) for name, value in chosen.items()}
        if any(all(own[name] in barred for name, barred in rule.items()) for rule in rules):
            continue
        layout = _layout({**{name: str(params[name]) for name in LAYOUT}, **own})
        texts = {**layout._asdict(), "gpus": layout.nodes * layout.gpus_per_node, **own}
        argv, variables = (
            [_filled(word, texts) for word in words],
            {name: _filled(text, texts) for name, text in env.items()},
        )
        readable = re.sub(r"[^A-Za-z0-9.]+", "-", "_".join(own.values())).strip("-.")[:60]
        name = "-".join(filter(None, (readable, digest([own, layout, argv, variables, setting]))))
        others = tuple(value for axis, value in own.items() if axis != size_axis)
        cases.append(Case(name, chosen, layout, argv, variables, last.get(others)))
        last[others] = name
    if not cases:
        raise Error("slurm_sweep_exclude leaves no case.")
    return cases


def _filled(text: str, values: Mapping[str, object]) -> str:
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)
