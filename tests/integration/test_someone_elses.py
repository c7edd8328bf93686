"""site.yml on MI300X nodes, beside components that others installed."""

import json

from lab.shell import until

LAB = "--nodes 2 --cards MI300X MI300X-VF"
KINDS = "secrets,configmaps,deployments,daemonsets"


def test_their_nfd_is_used_and_left_untouched(lab):
    lab.helm_install("theirs", "node-feature-discovery", "platform", "--version", "0.19.0")
    # Argo CD leaves no release behind.
    lab.kubectl("delete", "secrets", "-n", "platform", "-l", "owner=helm")
    lab.kubectl("annotate", "deployment", "-n", "platform", "theirs-master", "argocd.argoproj.io/tracking-id=nfd")
    until("the namespace's own ConfigMap", lambda: "kube-root-ca.crt" in lab.names("configmaps", "-n", "platform"))
    before = lab.written(KINDS, "-n", "platform")
    play = lab.converge(nfd_version="0.18.3").passed()
    assert "someone else's (Argo CD)" in play.text
    assert lab.written(KINDS, "-n", "platform") == before
    assert lab.module("cluster_info")["components"]["nfd"]["owner"] == "Argo CD"


def test_mi300x_gets_the_current_chart_and_needs_no_cert_manager(lab):
    assert {name: item["chart"] for name, item in lab.releases().items()} == {
        "amd-gpu-operator": "gpu-operator-charts-v1.5.1"
    }
    nodes = lab.module("cluster_info")["nodes"].values()
    assert [(node["cards"], node["allocatable"]) for node in nodes] == [({"MI300X": 2}, 2), ({"MI300X VF": 2}, 2)]


def test_a_version_moves_only_with_its_variable(lab):
    def versions():
        image = lab.get("deviceconfig", "gpus", "-n", "kube-amd-gpu")["spec"]["metricsExporter"]["image"]
        return lab.releases()["amd-gpu-operator"]["app_version"], image.rpartition(":")[2]

    lab.converge(amd_gpu_version="1.3.0").passed()
    assert lab.converge().passed().changed == 0
    assert versions() == ("v1.3.0", "v1.3.0")
    lab.converge(amd_gpu_version="v1.5.1").passed()
    assert versions() == ("v1.5.1", "v1.5.1")


def test_an_object_that_flux_took_over_is_never_written(lab):
    edit = {
        "metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "gpus"}},
        "spec": {"metricsExporter": {"port": 1}},
    }
    lab.kubectl("patch", "deviceconfig", "gpus", "-n", "kube-amd-gpu", "--type=merge", "-p", json.dumps(edit))
    before = lab.written("deviceconfigs,configmaps,nodefeaturerules")
    assert lab.converge().passed().changed == 0
    assert lab.written("deviceconfigs,configmaps,nodefeaturerules") == before


def test_a_pool_that_overlaps_their_device_config_is_refused(lab):
    lab.converge(amd_gpu_pools=[{"name": "mine"}]).failed("someone else's DeviceConfig kube-amd-gpu/gpus", "gpu-1")
