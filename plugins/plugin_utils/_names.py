"""Variables that have one of our prefixes and are none of ours. None of them is ignored in silence."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..module_utils._base.task import Error
from ..module_utils._base.text import nearest

# People name a task's result after the task.
_RESULTS = ("result", "results", "output", "report", "facts")


def check(
    given: Mapping[str, Any], known: Collection[str], prefixes: Collection[str], strict: bool = False
) -> Iterator[str]:
    """Raise an error for a slip.

    Users name their own variables with our prefixes too, so the rest only get the warnings that this yields.
    """
    for name in sorted(given.keys() - set(known)):
        prefix = next((prefix for prefix in prefixes if name.lower().startswith(prefix)), None)
        if not prefix:
            continue
        ending, value = name[len(prefix) :].lower(), given[name]
        problem = f"{name} is not a variable of this collection"
        is_result = isinstance(value, Mapping) and "changed" in value
        if not is_result and (meant := _meant(prefix, ending, known)):
            raise Error(f"{problem}. Did you mean {meant}?")
        if strict and prefix == "gpuready_":
            raise Error(f"{problem}, and this playbook removes things. Correct it, or leave it out.")
        if not is_result and ending.rpartition("_")[2] not in _RESULTS:
            yield f"{problem}, and has no effect. See docs/variables.md."


def _meant(prefix: str, ending: str, known: Collection[str]) -> str | None:
    endings = [name.removeprefix(prefix) for name in known if name.startswith(prefix)]
    if close := nearest(ending, endings, cutoff=0.75):
        return prefix + close
    # These choose the cluster, so a slip in one is the costliest.
    for option in ("context", "kubeconfig"):
        if option in ending.split("_") and (prefix == "gpuready_" or ending == option):
            return f"gpuready_{option}"
    return None
