"""The probe's report as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._base.findings import describe
from ...module_utils._base.text import listing
from ...module_utils._probe.report.schema import WORST_FIRST, NodeEntry, QuarantineEntry, Report

_MOST_ROWS = 16


def size_name(size: float) -> str:
    power = min((max(int(size * 1.01), 1).bit_length() - 1) // 10, 3)
    return f"{size / 1024**power:.3g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def worst_first(report: Report) -> list[tuple[str, NodeEntry]]:
    return sorted(report["nodes"].items(), key=lambda item: WORST_FIRST.index(item[1]["state"]))


def speed(value: float | None) -> str:
    return f"{value:.3g}" if value else "-"


def quarantine_line(entry: QuarantineEntry) -> str:
    return f"{entry['node']}: {entry['action']} ({entry['cause']}). {entry['why']}"


def table(report: Report) -> str:
    nodes = worst_first(report)
    rows = [("NODE", "STATE", "PAIR GB/s", "")]
    rows += [
        (name, node["state"], speed(node.get("pair_busbw")), node.get("reason", ""))
        for name, node in nodes[:_MOST_ROWS]
    ]
    width = max(len(row[0]) for row in rows)
    lines = ["", *(f"{name:<{width}}  {state:<8}  {pair:>9}  {reason}" for name, state, pair, reason in rows if nodes)]
    if len(nodes) > _MOST_ROWS:
        lines.append(f"... and {len(nodes) - _MOST_ROWS} more")
    for group in filter(lambda group: group["peak_busbw"], report["groups"]):
        over = f" over {listing(group['transports'])}" if group["transports"] else ""
        ranks = f"{group['ranks']} ranks" + (f" of group {group['name']}" if len(report["groups"]) > 1 else "")
        lines.append(f"All-reduce on {ranks}{over}: {speed(group['peak_busbw'])} GB/s peak bus bandwidth.")
        if group["bisection_busbw"]:
            lines.append(
                f"Between two halves: {speed(group['bisection_busbw'])} GB/s, oversubscribed "
                f"{group['oversubscription']:g} to 1."
            )
    lines += map(quarantine_line, report["quarantine"][:_MOST_ROWS])
    if len(report["quarantine"]) > _MOST_ROWS:
        lines.append(f"... and {len(report['quarantine']) - _MOST_ROWS} more in the report's quarantine")
    lines += [*report["notes"], f"Verdict: {report['verdict']}. {report['summary']}"]
    return "\n".join(f"  {line}".rstrip() for line in lines)


def verdict(report: Report) -> str:
    skipped = [f"  {_untested(report)}"] if report["verdict"] == "inconclusive" and not report["problems"] else []
    parts = [describe(report["findings"]), describe(report["problems"]), *(skipped if report["nodes"] else [])]
    return "\n".join(filter(None, [f"The probe's verdict is {report['verdict']}. {report['summary']}", *parts]))


def _untested(report: Report) -> str:
    nodes = report["nodes"].items()
    return "Not tested: " + listing(
        f"{name} ({node.get('reason')})" for name, node in nodes if node["state"] == "untested"
    )


def warnings(report: Report) -> Iterator[str]:
    if report["verdict"] == "partial" or report["all_busy"]:
        yield _untested(report)
    if report["hints"]:
        yield f"The probe has hints:\n{describe(report['hints'], 5)}"
