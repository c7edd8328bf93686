"""Users' JMESPath expressions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .task import Error
from .text import did_you_mean, missing_library


class Query:
    def __init__(self, variable: str, text: str) -> None:
        try:
            import jmespath.functions
        except ImportError:
            raise Error(f"{variable} is set. {missing_library('jmespath')}") from None
        try:
            self._compiled = jmespath.compile(text)
        except (ValueError, RecursionError) as error:
            raise Error(f"{variable} has a bad expression. {error}") from None
        # The library notices an unknown function only when it gets there.
        known = jmespath.functions.Functions.FUNCTION_TABLE
        if unknown := set(_functions(self._compiled.parsed)) - set(known):
            name = min(unknown)
            raise Error(f"{variable} has {text}, but JMESPath has no function {name}.{did_you_mean(name, known)}")

    def search(self, data: Any) -> Any:
        try:
            return self._compiled.search(data)
        except (ValueError, TypeError) as error:
            raise Error(str(error)[:200]) from None


def _functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions(child)
