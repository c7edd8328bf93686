"""A cause's fix, fitted to the vendor and the settings that a log shows."""

from __future__ import annotations

import re

from .._base.causes import CAUSES
from .line_filter import Anchors

_SETTING = re.compile(r"\b([A-Z]+_[A-Z_]+)=(\w+)")
_NAMES = frozenset(name for row in CAUSES.values() for name, __ in _SETTING.findall(f"{row.fix} {row.fix_on_amd}"))
# Not `consider passing NAME=1`, which is torch's own advice.
_SET = re.compile(
    r"(?:^\s*(?:\+ )?(?:export |declare -x )?|NCCL INFO |[{,] ?['\"])(\w+)['\"]?(?:=|: | set "
    r"(?:by environment )?to )['\"]?(\w+)"
)
# Lines that appear only with a setting.
_IMPLIED = {"NCCL INFO": ("NCCL_DEBUG", "INFO"), "CollectiveFingerPrint": ("TORCH_DISTRIBUTED_DEBUG", "DETAIL")}
_AMD = frozenset(
    {
        "RCCL",
        "HIP error",
        "HIP failure",
        "HIP out of memory",
        "HIP version",
        "amdgpu",
        "HSA_STATUS",
        "Memory access fault by GPU",
        "HW Exception by GPU",
    }
)
ANCHORS = _NAMES
ONCE = (*_IMPLIED, *_AMD)


class Advice:
    def __init__(self) -> None:
        self._on_amd = False
        self._settings: set[tuple[str, str]] = set()

    def read(self, body: str, anchors: Anchors) -> None:
        self._on_amd = self._on_amd or not anchors.isdisjoint(_AMD)
        self._settings.update(_IMPLIED[anchor] for anchor in anchors if anchor in _IMPLIED)
        if not anchors.isdisjoint(_NAMES) and len(self._settings) < 1000:
            self._settings.update((name, value.upper()) for name, value in _SET.findall(body) if name in _NAMES)

    def fix(self, causes: list[str]) -> str:
        if len(causes) == 1:
            return self._fix(causes[0])
        steps = (f"({number}) {cause}: {self._fix(cause)}" for number, cause in enumerate(causes, 1))
        return " ".join(["The line has several causes.", *steps])

    def _fix(self, cause: str) -> str:
        """A fix gives each setting a sentence of its own, so that it can be left out."""
        row = CAUSES[cause]
        sentences = re.split(r"(?<=\.) ", (self._on_amd and row.fix_on_amd) or row.fix)
        return " ".join(
            text
            for text in sentences
            if not any((name, value.upper()) in self._settings for name, value in _SETTING.findall(text))
        )
