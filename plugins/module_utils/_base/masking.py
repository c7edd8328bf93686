"""Keeping secrets that users put in chart values, specs and URLs out of diffs and messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

_SECRET_KEY = re.compile(r"passw|token|credential|secret(?!s$|name$|ref$)|key$(?<!^key)|auth$", re.IGNORECASE)
# A password may hold an @, so this reaches the last one before the path.
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"']+(?=@)")
_YAML_ENTRY = re.compile(r"(\s*(?:- )?)([\w.-]+): (.+?)(\r?\n)?")
_HIDDEN = "********"


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_KEY.search(name) or _URL_LOGIN.search(value))


def masked_lines(lines: Iterable[str]) -> Iterator[str]:
    """YAML or a log, without the logins in URLs and the values of `env` entries that have a secret's name."""
    after_secret_name = False
    for line in lines:
        entry = _YAML_ENTRY.fullmatch(line) if after_secret_name or "name: " in line[:100] else None
        if entry and after_secret_name and entry[2] == "value":
            line = f"{entry[1]}value: '{_HIDDEN}'\n"
        after_secret_name = bool(entry and entry[2] == "name" and _SECRET_KEY.search(entry[3]))
        yield _URL_LOGIN.sub(_HIDDEN, line) if "://" in line else line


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
        return _HIDDEN
    return _URL_LOGIN.sub(_HIDDEN, value) if isinstance(value, str) else value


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
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, _HIDDEN)
    return value
