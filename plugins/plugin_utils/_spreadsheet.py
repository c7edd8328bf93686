"""CSV in which users' text and nodes' output stay text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from ..module_utils._base.pools import label_value
from ..module_utils._base.text import printable


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if value is None or (isinstance(value, (int, float)) and not isinstance(value, bool)):
        return value
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else label_value(value))
    return f"'{text}" if re.match(r"\s*[=+\-@]|\t", text) and not re.fullmatch(r"-?[\d.]+", text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return output.getvalue()
