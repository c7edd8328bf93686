"""Keeping secrets that users put in chart values, specs and URLs out of diffs and messages."""

from __future__ import annotations

import re
from typing import Any

_SECRET_KEY = re.compile(r"passw|token|credential|secret(?!s$|name$|ref$)|key$(?<!^key)|auth$", re.IGNORECASE)


def masked(value: Any, secret: bool = False) -> Any:
    if isinstance(value, dict):
        # An entry of an `env` list names its secret in `name`.
        named = bool(_SECRET_KEY.search(str(value.get("name", ""))))
        return {
            key: masked(item, secret or bool(_SECRET_KEY.search(key)) or (named and key == "value"))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [masked(item, secret) for item in value]
    if secret and not isinstance(value, bool):
        return "********"
    return re.sub(r"(://)[^/@\s]+@", r"\1********@", value) if isinstance(value, str) else value


def secrets_in(params: dict[str, Any], argument_spec: dict[str, Any]) -> set[str]:
    return {params[name] for name, option in argument_spec.items() if option.get("no_log") and params[name]}


def without(value: Any, secrets: set[str]) -> Any:
    """Hide known secrets wherever they stand. From 2.22, Ansible leaves them in a module's result."""
    if not secrets:
        return value
    if isinstance(value, dict):
        return {key: without(item, secrets) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [without(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, "********")
    return value
