"""Users' acceptance rules: JMESPath expressions that must be true of the report."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._base.findings import Finding
from ..._base.query import Query
from ..._base.task import Error
from .schema import Report


class Rule(NamedTuple):
    name: str
    text: str
    query: Query


def parse(given: Any) -> list[Rule]:
    """A list, a mapping from names, or a survey's text with one rule on each line."""
    if isinstance(given, str):
        given = [line.strip() for line in given.splitlines() if line.strip()]
    named = {str(text): text for text in given} if isinstance(given, list) else given or {}
    if not isinstance(named, dict) or not all(isinstance(text, str) for text in named.values()):
        raise Error("ddp_probe_rules must be a list of JMESPath expressions, or a mapping from names to them.")
    return [Rule(name, text, Query("ddp_probe_rules", text)) for name, text in named.items()]


def broken(rules: list[Rule], report: Report) -> Iterator[Finding]:
    for rule in rules:
        try:
            value = rule.query.search(report)
            shown = json.dumps(value)[:200]
        except Error as error:
            value, shown = None, f"an error ({error})"
        # A misspelt key gives null, and a projection gives a list. Neither is a pass.
        if value is not True:
            yield Finding(
                "cluster",
                (),
                "acceptance-rule",
                f"The rule {rule.name} gave {shown}, not true.",
            )
