"""Checking dcgm-exporter's counters file. One bad row stops the exporter on every node."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable

from .._base.task import Error
from .._base.text import did_you_mean, listing, release_number
from .dcgm_names import NEWEST, fields, fields_of_any_release

_TYPES = ("gauge", "counter", "histogram", "summary", "label")
_MOST_PROBLEMS = 20


def normalise(
    text: str, source: str, allow_unknown: bool = False, warn: Callable[[str], None] = lambda message: None
) -> str:
    """The file as the exporter wants it: three columns, no comments, and names in their own letter case."""
    known = fields_of_any_release()
    # The old lower-case names of a few fields differ from the new ones in case alone.
    spellings = {**{name.lower(): name for name in reversed(known)}, **{name: name for name in known}}
    rows: dict[str, list[str]] = {}
    problems = []
    for number, line in enumerate(text.splitlines(), 1):
        name, kind, *words = [*next(csv.reader([line[:10_000].replace("\0", "")], skipinitialspace=True), []), "", ""]
        name, kind = name.strip(), kind.strip().lower()
        if name.startswith("#") or not (name + kind).strip(";"):
            continue
        field = spellings.get(name) or spellings.get(name.lower())
        if not kind:
            problems.append(f"Line {number} needs a field, a type and a help text, separated by commas.")
        elif not field and not allow_unknown:
            problems.append(f"Line {number} has the unknown field {name[:80]}.{did_you_mean(name[:80], known)}")
        elif kind not in _TYPES:
            problems.append(f"Line {number} has the type {kind[:80]}, but takes one of {', '.join(_TYPES)}.")
        elif rows.setdefault(field or name, [kind, ", ".join(filter(None, map(str.strip, words)))])[0] != kind:
            warn(f"Line {number} of {source} gives {field or name} a second type. The first is kept.")
        if len(problems) == _MOST_PROBLEMS:
            break
    if problems or not rows:
        raise Error("\n  ".join([f"{source} does not suit dcgm-exporter:", *(problems or ["It lists no field."])]))
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([name, *rest] for name, rest in rows.items())
    return output.getvalue()


def for_release(text: str, operator: str, own_exporter: bool, warn: Callable[[str], None]) -> str:
    """Without the rows on which that release's exporter would stop. `text` has been through `normalise`."""
    rows = {line.partition(",")[0]: line for line in text.splitlines(keepends=True)}
    unknown = [name for name in rows if name not in fields(min(operator, NEWEST, key=release_number))]
    if own_exporter or release_number(operator) > release_number(NEWEST):
        if unknown:
            warn(
                f"Our lists, which end at operator {NEWEST}, lack the counters {listing(unknown)}. They are passed on."
            )
        return text
    if len(unknown) == len(rows):
        raise Error(f"The exporter of operator {operator} has none of the counters in nvidia_gpu_counters_file.")
    if unknown:
        warn(f"The exporter of operator {operator} lacks the counters {listing(unknown)}, so they are left out.")
    return "".join(line for name, line in rows.items() if name not in unknown)
