"""A diagnosis as text."""

from __future__ import annotations

from .._base.data import grouped
from .._base.findings import describe
from .._base.text import listing, plural
from .document import Candidate, Culprit, Diagnosis, RankEntry

_AT_FAULT = {
    "hardware": "The hardware is at fault.",
    "site": "The site is at fault, not the hardware.",
    "job": "The job is at fault, not the hardware.",
    "unknown": "The logs do not show whether the hardware, the site or the job is at fault.",
}


def who(entry: Candidate | Culprit) -> str:
    rank = "" if entry["rank"] is None else f"rank {entry['rank']}"
    return " on ".join(filter(None, (rank, entry["node"])))


def headline(diagnosis: Diagnosis) -> str:
    culprit = diagnosis["culprit"]
    if not culprit:
        return "The evidence singles out no culprit." if diagnosis["findings"] else "Nothing shows a fault."
    gpu = "" if culprit["gpu"] is None else f", GPU {culprit['gpu']}"
    subject = f"Culprit: {who(culprit)}{gpu}" if who(culprit) else "No single rank or node"
    return f"{subject}: {culprit['cause']}. {_AT_FAULT[culprit['origin']]}"


def summary(diagnosis: Diagnosis, logs: int) -> str:
    lines = [headline(diagnosis)]
    culprit = diagnosis["culprit"]
    if culprit and culprit["evidence"] != diagnosis["findings"][0]["evidence"]:
        lines.append(f"  {culprit['evidence']}" + (f" ({culprit['where']})" if culprit["where"] else ""))
    if diagnosis["candidates"]:
        lines.append(f"Candidates: {listing(map(who, diagnosis['candidates']))}")
    lines += [
        diagnosis["victims"],
        f"{plural(len(diagnosis['findings']), 'finding')} in {plural(logs, 'log')}.",
        describe(diagnosis["findings"]),
    ]
    if diagnosis["hints"]:
        lines.append(f"Hints:\n{describe(diagnosis['hints'])}")
    if silent := _silences(diagnosis["ranks"]):
        lines += ["The job still runs.", *silent]
    if diagnosis["transports"]:
        lines.append(f"Transports: {listing(diagnosis['transports'])}")
    return "\n".join(filter(None, lines))


def _silences(ranks: list[RankEntry], most: int = 10) -> list[str]:
    silent = sorted((rank for rank in ranks if rank["silent_since"]), key=lambda rank: rank["silent_since"] or "")
    return [_silence(same) for same in grouped(silent, lambda rank: rank["silent_since"])[:most]]


def _silence(ranks: list[RankEntry]) -> str:
    names = listing(filter(None, map(who, ranks)), 4) or "its output"
    return f"  Silent since {ranks[0]['silent_since']}: {names}. {ranks[0]['last_line'][:120]}".rstrip()
