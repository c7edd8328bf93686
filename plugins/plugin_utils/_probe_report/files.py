"""The probe's report files, and the part of the report that becomes facts."""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils._base.files import write_atomically
from ...module_utils._base.task import Result
from ...module_utils._probe.report.schema import Report
from .._files import MOST_CHARACTERS, retire, write_json, writing_to
from .gpus import spreadsheet
from .junit import junit
from .page import page

_DETAIL = ("rounds", "pairs", "failures", "gpus", "node_facts", "record")


class ProbeFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().absolute()

    def retire(self) -> None:
        retire(self.folder, "ddp_probe", ("json", "html", "xml"))
        retire(self.folder, "ddp_probe_gpus", ("csv",))

    def write(self, report: Report) -> None:
        write_json(self.folder / "ddp_probe.json", report)
        with writing_to(self.folder):
            write_atomically(self.folder / "ddp_probe.html", page(report))
            write_atomically(self.folder / "ddp_probe.xml", junit(report))
            write_atomically(self.folder / "ddp_probe_gpus.csv", spreadsheet(report))


def facts_of(report: Report, folder: Path) -> Result:
    """The report without its detail. On a very large cluster more goes, the least useful first."""
    facts: Result = {key: value for key, value in report.items() if key not in _DETAIL}
    facts.update(report_dir=str(folder), truncated=False)
    if "burn_in" in report:
        facts["burn_in"] = {key: value for key, value in report["burn_in"].items() if key != "curves"}

    def shortened(*keys: str) -> Result:
        return {key: [{**item, "nodes": item["nodes"][:20]} for item in facts[key][:20]] for key in keys}

    steps = (
        lambda: {"nodes": {name: {"state": node["state"]} for name, node in report["nodes"].items()}},
        lambda: {
            **shortened("problems", "hints", "groups"),
            "quarantine": facts["quarantine"][:100],
            "notes": facts["notes"][:100],
        },
        lambda: shortened("findings"),
        lambda: {"nodes": {name: node for name, node in facts["nodes"].items() if node["state"] != "healthy"}},
        lambda: {"nodes": dict(list(facts["nodes"].items())[:500])},
    )
    for step in steps:
        if len(json.dumps(facts)) <= MOST_CHARACTERS:
            break
        facts.update(step(), truncated=True)
    return facts
