"""Nested dictionaries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from .task import Json

T = TypeVar("T")


def dig(data: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return default if data is None else data


def merged(*layers: Mapping[str, Any] | None) -> Json:
    """Later layers win. Dictionaries merge at every depth; lists are replaced, as in Helm."""
    result: Json = {}
    for layer in layers:
        for key, value in (layer or {}).items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def compact(data: Mapping[str, Any]) -> Json:
    """Without the empty values, which operators drop when they write an object back."""
    inner = {key: compact(value) if isinstance(value, dict) else value for key, value in data.items()}
    return {key: value for key, value in inner.items() if value not in (None, "", [], {})}


def contains(whole: Any, part: Any) -> bool:
    """Whether everything in `part` is in `whole`. A label selector is such a part of an object's labels."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(contains(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list):
        return isinstance(whole, list) and len(whole) == len(part) and all(map(contains, whole, part))
    return bool(whole == part)


def nested(path: str, value: Any) -> Json:
    """`a.b` and 1 give {"a": {"b": 1}}."""
    first, __, rest = path.partition(".")
    return {first: nested(rest, value) if rest else value}


def lacking(before: Json, after: Json) -> Json:
    """The part of `before` for which `after` has no key."""
    result = {}
    for key, value in before.items():
        if after.get(key) is None:
            result[key] = value
        elif isinstance(value, dict) and isinstance(after[key], dict) and (inner := lacking(value, after[key])):
            result[key] = inner
    return result


def without_paths(data: Json, paths: Iterable[str]) -> Json:
    """A path is written as `a.b`. What is left empty goes too."""
    return compact(merged(data, *(nested(path, None) for path in paths if dig(data, *path.split(".")) is not None)))


def grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """The items that have the same key, in their order."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
