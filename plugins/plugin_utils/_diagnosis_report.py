"""A diagnosis as files: diagnosis.json, and a page with a timeline of the ranks."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..module_utils._diagnose.document import Diagnosis, RankEntry
from ..module_utils._diagnose.failures import seconds
from ..module_utils._diagnose.summary import headline, who
from . import _files
from ._pages import render

_MOST_ROWS = 300
_ORDER = ("culprit", "candidate", "other", "victim")


class _Row(NamedTuple):
    rank: RankEntry
    # Where each of its events lies between the first and the last of all, in percent, with its words.
    marks: list[tuple[float, str]]


def retire(folder: Path) -> None:
    _files.retire(folder, "diagnosis", ("json", "html"))


def write(folder: Path, diagnosis: Diagnosis) -> None:
    _files.write_json(folder / "diagnosis.json", diagnosis)
    _files.write_page(folder / "diagnosis.html", _page(diagnosis))


def _page(diagnosis: Diagnosis) -> str:
    ranks = sorted(diagnosis["ranks"], key=lambda rank: (_ORDER.index(rank["role"]), not rank["events"]))[:_MOST_ROWS]
    times = {
        event["time"]: at for rank in ranks for event in rank["events"] if (at := seconds(event["time"])) is not None
    }
    start = min(times.values(), default=0)
    length = max(times.values(), default=0) - start or 1

    def marks(rank: RankEntry) -> list[tuple[float, str]]:
        timed = (event for event in rank["events"] if event["time"] in times)
        return [
            (round(2 + 96 * (times[item["time"]] - start) / length, 1), f"{item['time']} {item['text']}")
            for item in timed
        ]

    rows = [_Row(rank, marks(rank)) for rank in ranks]
    span = (min(times), max(times)) if times else None
    return render("diagnosis.html", diagnosis=diagnosis, headline=headline(diagnosis), who=who, rows=rows, span=span)
