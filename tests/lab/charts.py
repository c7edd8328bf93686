"""The stand-in charts, packed into a Helm repository. Their templates are in charts/."""

import shutil
from pathlib import Path
from typing import NamedTuple

import yaml

from .layout import UPSTREAM
from .shell import run

SOURCES = Path(__file__).parent / "charts"


class Crd(NamedTuple):
    kind: str
    group: str
    version: str
    scope: str = "Namespaced"


class Chart(NamedTuple):
    name: str
    version: str
    crds: list
    upstream_crds: str = ""  # The file of real CRDs that replaces `crds` where it is at hand.
    templated_crds: dict = {}  # noqa: RUF012  Value that switches them on, to CRDs.


NFD_CRDS = [
    Crd("NodeFeature", "nfd.k8s-sigs.io", "v1alpha1"),
    Crd("NodeFeatureRule", "nfd.k8s-sigs.io", "v1alpha1", "Cluster"),
]
AMD_CRDS = [Crd("DeviceConfig", "amd.com", "v1alpha1")]
KMM_CRDS = {"kmm.enabled": [Crd("Module", "kmm.sigs.x-k8s.io", "v1beta1")]}
CERT_MANAGER_CRDS = {"crds.enabled": [Crd(kind, "cert-manager.io", "v1") for kind in ("Certificate", "Issuer")]}
CHARTS = [
    Chart("node-feature-discovery", "0.18.3", NFD_CRDS),
    Chart("node-feature-discovery", "0.19.0", NFD_CRDS, "nfd-v0.19.0.yaml"),
    Chart("cert-manager", "v1.21.1", [], templated_crds=CERT_MANAGER_CRDS),
    Chart("gpu-operator-charts", "v1.3.0", AMD_CRDS, "amd-v1.3.0-deviceconfig.yaml", KMM_CRDS),
    Chart("gpu-operator-charts", "v1.5.1", AMD_CRDS, "amd-v1.5.1-deviceconfig.yaml", KMM_CRDS),
]


def _schemaless(crds):
    return yaml.safe_dump_all(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{crd.kind.lower()}s.{crd.group}"},
            "spec": {
                "group": crd.group,
                "scope": crd.scope,
                "names": {"kind": crd.kind, "plural": f"{crd.kind.lower()}s"},
                "versions": [
                    {
                        "name": crd.version,
                        "served": True,
                        "storage": True,
                        "subresources": {"status": {}},
                        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
                    }
                ],
            },
        }
        for crd in crds
    )


def build(repository):
    for chart in CHARTS:
        folder = shutil.copytree(SOURCES / chart.name, repository / "sources" / chart.version / chart.name)
        shutil.copy(SOURCES / "_workload.tpl", folder / "templates")
        identity = {"apiVersion": "v2", "name": chart.name, "version": chart.version, "appVersion": chart.version}
        (folder / "Chart.yaml").write_text(yaml.safe_dump(identity))
        if chart.crds:
            real = UPSTREAM / "crds" / chart.upstream_crds
            (folder / "crds").mkdir()
            (folder / "crds/crds.yaml").write_text(real.read_text() if real.is_file() else _schemaless(chart.crds))
        for switch, crds in chart.templated_crds.items():
            text = "{{- if .Values." + switch + " }}\n" + _schemaless(crds) + "{{- end }}\n"
            (folder / f"templates/{switch}.yaml").write_text(text)
        shutil.make_archive(str(repository / f"{chart.name}-{chart.version}"), "gztar", folder.parent, chart.name)
    for archive in repository.glob("*.tar.gz"):
        archive.rename(str(archive).removesuffix(".tar.gz") + ".tgz")
    run("helm", "repo", "index", repository)
