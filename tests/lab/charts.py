"""The stand-in charts, packed into a Helm repository. Their templates are in charts/."""

import json
import shutil
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from . import crds
from .shell import run

SOURCES = Path(__file__).parent / "charts"


class Chart(NamedTuple):
    name: str
    version: str
    crds: list
    # CRDs among the templates, and the value that switches them on.
    switch: str = ""
    switched_crds: tuple = ()


CHARTS = [
    *(Chart("node-feature-discovery", version, [crds.NODE_FEATURE, crds.RULE]) for version in ("0.18.3", "0.19.0")),
    Chart("cert-manager", "v1.21.1", [], "crds.enabled", crds.CERT_MANAGER),
    Chart("gpu-operator-charts", "v1.3.0", [crds.OLD_DEVICE_CONFIG], "kmm.enabled", [crds.KMM_MODULE]),
    Chart("gpu-operator-charts", "v1.5.1", [crds.DEVICE_CONFIG], "kmm.enabled", [crds.KMM_MODULE]),
    *(Chart("gpu-operator", version, [crds.CLUSTER_POLICY]) for version in ("v26.3.3", "v26.7.0")),
    Chart("network-operator", "26.4.1", crds.NETWORK),
    Chart("aws-efa-k8s-device-plugin", "v0.5.30", []),
    Chart("kube-prometheus-stack", "88.5.3", [crds.PROMETHEUS, crds.SERVICE_MONITOR, crds.PROMETHEUS_RULE]),
    Chart("prometheus-adapter", "5.3.0", []),
]


@cache
def _text(crd):
    return f"---\n{json.dumps(crd.definition())}\n"


def build(repository):
    for chart in CHARTS:
        folder = shutil.copytree(SOURCES / chart.name, repository / "sources" / chart.version / chart.name)
        shutil.copy(SOURCES / "_workload.tpl", folder / "templates")
        identity = {"apiVersion": "v2", "name": chart.name, "version": chart.version, "appVersion": chart.version}
        (folder / "Chart.yaml").write_text(json.dumps(identity))
        (folder / "crds").mkdir()
        for crd in chart.crds:
            (folder / f"crds/{crd.kind}.yaml").write_text(_text(crd))
        if chart.switch:
            text = "".join(f"---\n{yaml.safe_dump(crd.definition())}" for crd in chart.switched_crds)
            (folder / "templates/crds.yaml").write_text(
                "{{- if .Values." + chart.switch + " }}\n" + text + "{{- end }}\n"
            )
        with tarfile.open(repository / f"{chart.name}-{chart.version}.tgz", "w:gz", compresslevel=1) as archive:
            archive.add(folder, chart.name)
    run("helm", "repo", "index", repository)
