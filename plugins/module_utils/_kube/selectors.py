"""Label selectors."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._base.data import contains, dig
from .._base.task import Error, Json

_KEY, _VALUE = r"(?P<key>[\w./-]+)", r"[\w.-]*"
# kubectl's forms of one requirement, and the operator of each.
_REQUIREMENTS = {
    rf"{_KEY}\s*==?\s*(?P<values>{_VALUE})": "In",
    rf"{_KEY}\s*!=\s*(?P<values>{_VALUE})": "NotIn",
    rf"{_KEY}\s+in\s*\((?P<values>[\w.,\s-]+)\)": "In",
    rf"{_KEY}\s+notin\s*\((?P<values>[\w.,\s-]+)\)": "NotIn",
    _KEY: "Exists",
    rf"!\s*{_KEY}": "DoesNotExist",
}


def from_text(variable: str, text: str) -> Json:
    """A selector as `kubectl -l` takes it."""
    parts = re.findall(r"(?:\([^)]*\)|[^,])+", text)
    return {"matchExpressions": [_requirement(variable, part.strip()) for part in parts if part.strip()]}


def _requirement(variable: str, text: str) -> Json:
    for form, operator in _REQUIREMENTS.items():
        if found := re.fullmatch(form, text, re.ASCII):
            values = found["values"].split(",") if operator in ("In", "NotIn") else []
            return {"key": found["key"], "operator": operator, "values": [value.strip() for value in values]}
    raise Error(f"{variable} has {text!r}, which is no label selector. Write one such as pool=new,rack in (a,b).")


def required_terms(pod_spec: Json) -> list[Json]:
    path = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    return dig(pod_spec, *path, default=[])


def node_label_keys(pod_spec: Json) -> set[str]:
    """The node labels that decide where such a pod may run."""
    expressions = (item for term in required_terms(pod_spec) for item in term.get("matchExpressions", []))
    return {*pod_spec.get("nodeSelector", {}), *(item["key"] for item in expressions)}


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
