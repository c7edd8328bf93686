"""Label selectors."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.data import contains
from .._base.task import Json


def as_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(expression: Json) -> bool:
        key, operator = expression["key"], expression["operator"]
        present = labels.get(key) in expression["values"] if expression.get("values") else key in labels
        return present != (operator in ("NotIn", "DoesNotExist"))

    return contains(labels, selector.get("matchLabels") or {}) and all(
        map(holds, selector.get("matchExpressions") or ())
    )


def satisfying(selector: Json) -> dict[str, str] | None:
    """Labels that the selector selects, if any do."""
    labels = dict(selector.get("matchLabels") or {})
    for expression in selector.get("matchExpressions") or ():
        if expression["operator"] in ("In", "Exists"):
            labels.setdefault(expression["key"], (expression.get("values") or ["gpuready"])[0])
    return labels if selects(selector, labels) else None
