"""From a module's options to typed settings."""

from __future__ import annotations

import dataclasses
import math
import re
from typing import Any, TypeVar

from .task import Error, Params

T = TypeVar("T")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def typed(kind: type[T], params: Params, **parsed: Any) -> T:
    """Fill a dataclass: each field from `parsed`, or else from the option of its name."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: params[name] for name in names if name not in parsed}, **parsed)


def is_none(text: str | None) -> bool:
    """A blank text counts as not given, so the word `none` is how a variable says that it wants nothing."""
    return (text or "").strip().lower() == "none"


def unset(params: Params) -> frozenset[str]:
    return frozenset(name for name, value in params.items() if value is None)


def seconds_in(variable: str, given: str | None, longest_days: int) -> int:
    text = "".join((given or "").lower().split())
    if is_none(given) or text in ("", "0"):
        return 0
    part = r"(\d{1,9}(?:\.\d+)?)(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
    if not re.fullmatch(f"(?:{part})+", text):
        raise Error(f"{variable} is {given!r}, but must be a time with its unit, such as 90m, 1h30m or 7d.")
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(part, text))
    if seconds > longest_days * _SECONDS["d"]:
        raise Error(f"{variable} is {given!r}; the limit is {longest_days} days.")
    return math.ceil(seconds)
