"""CSV in which users' text and nodes' output stay text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from ..module_utils._base.pools import label_value
from ..module_utils._base.text import printable

_FORMULA, _NUMBER = re.compile(r"\s*[=+\-@]|\t"), re.compile(r"-?[\d.]+")
_NOT_TEXT = (int, float, type(None))


def _text(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else label_value(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    cells = ([value if type(value) in _NOT_TEXT else _text(value) for value in row] for row in rows)
    csv.writer(output, lineterminator="\n").writerows(cells)
    return output.getvalue()
