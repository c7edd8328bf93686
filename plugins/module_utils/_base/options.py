"""From a module's options to typed settings."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

from .task import Params

T = TypeVar("T")


def typed(kind: type[T], params: Params, **parsed: Any) -> T:
    """Fill a dataclass: each field from `parsed`, or else from the option of its name."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: params[name] for name in names if name not in parsed}, **parsed)


def is_none(text: str | None) -> bool:
    """A blank text counts as not given, so the word `none` is how a variable says that it wants nothing."""
    return (text or "").strip().lower() == "none"


def unset(params: Params) -> frozenset[str]:
    return frozenset(name for name, value in params.items() if value is None)
