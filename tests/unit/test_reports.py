import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from unit.builders import probe_settings, report_of
from unit.simulation import Cluster

from plugins.module_utils._base.task import Error
from plugins.plugin_utils._probe_report.files import ProbeFiles, facts_of
from plugins.plugin_utils._probe_report.gpus import spreadsheet
from plugins.plugin_utils._probe_report.junit import junit
from plugins.plugin_utils._probe_report.page import page

STORED = Path(__file__).parent / "stored"


def test_a_nodes_output_stays_text_in_every_report(tmp_path):
    hostile = "<script>alert(1)</script> ]]> {{ 7 * 7 }} \x1b[2J\x00\ud800"
    report = report_of(Cluster(4, compute={("n1", 0): {"status": "error", "error": hostile}}))
    ProbeFiles(tmp_path).write(report)
    html = (tmp_path / "ddp_probe.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt; ]]&gt; {{ 7 * 7 }}" in html
    assert not re.search(r"\b(src|href)=", html)
    assert "<script>alert(1)" in ElementTree.parse(tmp_path / "ddp_probe.xml").find(".//*[@name='n1']/failure").text
    assert json.loads((tmp_path / "ddp_probe.json").read_text()) == report


def test_the_page_has_the_verdict_and_findings_before_the_map_and_the_curve():
    html = page(report_of(Cluster(8, slow={"n3": 0.2})))
    places = [html.index(text) for text in ("Verdict: fail", "n3: slow-node", "<h2>Nodes", "<svg")]
    assert places == sorted(places)


def test_junit_fails_for_a_finding_that_names_no_node():
    suite = ElementTree.fromstring(junit(report_of(Cluster(3), rules=["`false`"]))).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")


def test_facts_of_a_large_sick_cluster_fit_awx_and_keep_every_state(tmp_path):
    report = report_of(Cluster(4096, hung={f"n{index}": "init" for index in range(0, 4096, 3)}))
    report["nodes"] = {f"gke-training-a3-megagpu-pool-5f2c9d1e-{name}": node for name, node in report["nodes"].items()}
    facts = facts_of(report, tmp_path)
    assert len(json.dumps(facts)) < 650_000
    assert (facts["verdict"], len(facts["nodes"]), facts["truncated"]) == ("fail", 4096, True)


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("groups[0].peak_busbw > `50`", "pass"),
        ("groups[0].peak_busbw > `500`", "fail"),
        ("typo", "fail"),
        ("abs(verdict)", "fail"),
    ],
)
def test_only_a_true_rule_passes(rule, verdict):
    assert report_of(Cluster(4), rules=f"\r\n{rule}\r\n")["verdict"] == verdict


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rules": ["lenght(nodes) > `1`"]}, "Did you mean length?"),
        ({"max_bytes": "lots"}, "from 1K to 64G"),
        ({"step_timeout": "0"}, "from 1 to 3600"),
        ({"collectives": "all_gater"}, "Did you mean all_gather?"),
        ({"selector": "pool in new"}, "no label selector"),
        ({"selector": "pool=new", "nodes": "a"}, "Give one of them"),
        ({"launcher": "slurm", "nodes": "a,b,c", "node_count": 2}, "Give one of them"),
        ({"waive": "data-corruption"}, "but takes"),
        ({"nodes": "-oProxyCommand=x"}, "not a node's name"),
        ({"nodes": [f"n{n}" for n in range(9000)]}, "the limit is 8192"),
        ({"baseline_file": "b", "files": {"b": "[]"}}, "not a ddp_probe.json"),
        ({"baseline_file": "b", "files": {"b": '{"schema_version": 2, "backend": "nccl"}'}}, "format version 2"),
    ],
)
def test_bad_probe_settings_are_named(given, message):
    with pytest.raises(Error) as error:
        probe_settings(**given)
    assert message in str(error.value)


def test_a_stored_report_of_format_1_is_a_baseline_for_its_own_backend():
    given = {"baseline_file": "b", "files": {"b": (STORED / "ddp_probe.v1.json").read_text()}}
    baseline = probe_settings(backend="gloo", **given).policy.baseline
    assert set(baseline.speeds) == {"gpu-1", "gpu-2", "gpu-3", "gpu-4"}
    assert list(baseline.peaks) == [frozenset(baseline.speeds)]
    with pytest.raises(Error, match="measured with gloo"):
        probe_settings(**given)


def test_the_spreadsheet_keeps_every_column_of_format_1():
    stored = (STORED / "ddp_probe_gpus.v1.csv").read_text().splitlines()[0]
    assert set(stored.split(",")) <= set(spreadsheet(report_of(Cluster(1))).splitlines()[0].split(","))
