"""The probe's report as JUnit XML: one case for each node, and one for the cluster that carries the verdict."""

from __future__ import annotations

from collections import defaultdict
from xml.etree import ElementTree

from ...module_utils._base.text import printable
from ...module_utils._probe.report.schema import Report
from .text import quarantine_line, verdict


def junit(report: Report) -> str:
    details = defaultdict(list)
    for item in (*report["findings"], *report["problems"]):
        for name in item["nodes"]:
            details[name].append(f"{item['cause']}: {item['evidence']} {item['fix']}")
    suite = ElementTree.Element("testsuite", name="ddp_probe", timestamp=report["started"], time=str(report["seconds"]))

    ElementTree.SubElement(
        ElementTree.SubElement(suite, "properties"), "property", name="cluster", value=printable(report["cluster"])
    )
    quarantine = {entry["node"]: quarantine_line(entry) for entry in report["quarantine"]}

    def case(group: str, name: str, mark: str | None, message: str, text: str, output: str) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=f"ddp_probe.{group}", name=printable(name))
        if mark:
            ElementTree.SubElement(element, mark, message=printable(message)).text = printable(text)
        if output:
            ElementTree.SubElement(element, "system-out").text = printable(output)

    overall = {"fail": "failure", "inconclusive": "error"}.get(report["verdict"])
    case("cluster", "verdict", overall, report["verdict"], verdict(report), "\n".join(quarantine.values()))
    for name, node in report["nodes"].items():
        mark = {"healthy": None, "untested": "skipped"}.get(node["state"], "failure")
        case(
            "nodes",
            name,
            mark,
            f"{node['state']}: {node.get('reason', '')}",
            "\n".join(details[name]),
            quarantine.get(name, ""),
        )
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib.update({name: str(len(suite.findall(path))) for name, path in counts.items()})
    root = ElementTree.Element("testsuites")
    root.append(suite)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False) + "\n"
