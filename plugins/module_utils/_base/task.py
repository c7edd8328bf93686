"""What every module shares: its error, its context, and the record of what it changed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .masking import masked

Json = dict[str, Any]


class Error(Exception):
    """A failure that the user can act on. Its text says what, where, why and what to do."""

    def __init__(self, message: str, **result: Any) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class Change:
    action: str
    subject: str
    before: Json
    after: Json
    validated: bool = True


@dataclass
class Task:
    check: bool = False
    diff: bool = False
    warn: Callable[[str], None] = lambda message: None
    progress: Callable[[str], None] = lambda message: None
    changes: list[Change] = field(default_factory=list)

    def record(self, change: Change) -> None:
        self.changes.append(change)

    def execute(self, run: Callable[[Json, Task], Json], params: Json) -> Json:
        """Run a module's function. A failure still reports what was changed before it."""
        try:
            result = run(params, self)
        except Error as error:
            result = {**error.result, "failed": True, "msg": masked(str(error))}
        result["changed"] = bool(self.changes)
        if self.changes:
            result["changes"] = [
                {"action": change.action, "object": change.subject, "validated": change.validated}
                for change in self.changes
            ]
        if self.changes and self.diff:
            result["diff"] = [_diff(change) for change in self.changes]
        return result


def _diff(change: Change) -> Json:
    return {
        "before_header": change.subject,
        "after_header": change.subject + ("" if change.validated else " (not validated by the server)"),
        "before": masked(change.before) or "",
        "after": masked(change.after) or "",
    }
