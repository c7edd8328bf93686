"""NVIDIA nodes with InfiniBand, at a site that has a mirror: day one, day two and removal."""

import json
import re

import pytest
import yaml
from integration.platforms import OURS, bring_up, uninstall_spares_theirs

from lab.images import MIRROR
from lab.layout import API, ROOT, STATE
from lab.preload import SLOW_START
from lab.shell import until

LAB = "--nodes 2 --gpus nvidia"
SITE = {"gpuready_image_registry": MIRROR, "gpuready_pull_secrets": "default/registry"}


def example(name):
    return yaml.safe_load((ROOT / "examples" / name).read_text())


def allocatable(lab, resource):
    return [int(node["status"]["allocatable"].get(resource, 0)) for node in lab.get("nodes")["items"]]


def as_account(lab, name):
    lab.kubectl("apply", "-f", ROOT / f"examples/rbac/{name}.yml")
    token = lab.kubectl("create", "token", name, "-n", f"gpuready-{name}").strip()
    return {
        "KUBECONFIG": None,
        "K8S_AUTH_HOST": API,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_SSL_CA_CERT": str(STATE / "api.crt"),
    }


def test_site_passes_from_a_mirror_and_shows_no_secret(lab):
    lab.kubectl("create", "secret", "generic", "registry", "--from-literal=login=hunter22")
    planned = lab.converge("--check", "--diff", gpuready_vendors="nvidia", **SITE).passed()
    assert "Secret gpu-operator/registry" in planned.text
    assert "aHVudGVyMjI" not in planned.text
    owners = bring_up(lab, {"nvidia": ["gpu-1", "gpu-2"]}, nvidia_gpu_version="26.3.3", **SITE)
    assert owners == dict.fromkeys(["nfd", "nvidia-gpu", "network-operator"], "gpuready")
    policy = lab.get("clusterpolicy", "cluster-policy")["spec"]
    assert (policy["driver"]["enabled"], policy["devicePlugin"]["imagePullSecrets"]) == (False, ["registry"])
    assert allocatable(lab, "rdma/hca") == [63, 63]
    assert set(lab.get("nicclusterpolicy", "nic-cluster-policy")["spec"]) == {"tolerations", "rdmaSharedDevicePlugin"}

    images = {container["image"] for pod in lab.get("pods", "-A")["items"] for container in pod["spec"]["containers"]}
    listed = lab.module("mirror_info", nvidia_gpu_version="26.3.3", **SITE)
    assert images <= {image["target"] for image in listed["images"]}
    assert all(image.startswith(MIRROR) for image in images)
    assert {"repository": "https://helm.ngc.nvidia.com/nvidia", "name": "gpu-operator", "version": "v26.3.3"} in listed[
        "charts"
    ]


def test_the_probe_passes_under_the_probe_only_account_and_any_user_id(lab):
    account = as_account(lab, "probe")
    lab.kubectl("label", "--overwrite", "namespace", "gpuready-probe", "pod-security.kubernetes.io/enforce=restricted")
    arbitrary = {"spec": {"securityContext": {"runAsUser": 1000680000, "runAsNonRoot": True}}}
    assert (
        lab.probe(env=account, ddp_probe_namespace="gpuready-probe", ddp_probe_pod=arbitrary).passed().report["verdict"]
        == "pass"
    )
    assert lab.names("pods", "-n", "gpuready-probe") == []
    notes = lab.probe(env=account, ddp_probe_namespace="gpuready-probe").passed().report["notes"]
    assert "Namespace gpuready-probe allows no root, so the pods ran as nobody." in notes
    on_the_host = {"spec": {"hostNetwork": True}}
    refused = lab.probe(env=account, ddp_probe_namespace="gpuready-probe", ddp_probe_pod=on_the_host)
    assert "Give the account" not in refused.failed("violates PodSecurity").text
    lab.converge(env=account, **SITE).failed("forbidden", "Give the account that right")


def test_check_works_under_the_read_only_account(lab):
    account = as_account(lab, "check")
    assert lab.play("site.yml", "--check", env=account, **SITE).passed().changed == 0
    assert lab.play("site.yml", "--check", env=account, **SITE, **example("rdma.yml")).passed().changed == 1


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"nvidia_gpu_driver_enabled": True}, "reload the NVIDIA driver"),
        ({"nvidia_gpu_pools": [{"name": "all", "mig_profile": "all-1g.10gb"}]}, "repartition GPUs"),
        ({"rdma_network_driver_enabled": True}, "reload the adapters"),
        ({"nvidia_gpu_pools": [{"name": "all", "time_slices": 2}]}, "change the time slices"),
    ],
)
def test_a_disruptive_change_is_refused_under_gpu_pods(lab, variables, message):
    before = lab.written("clusterpolicies,nicclusterpolicies,secrets")
    with lab.gpu_pod("gpu-2", "nvidia.com/gpu") as pod:
        lab.converge(**SITE, **variables).failed(message, pod)
    assert lab.written("clusterpolicies,nicclusterpolicies,secrets") == before


def test_a_driver_version_alone_never_replaces_the_nodes_own_driver(lab):
    lab.converge(**SITE, nvidia_gpu_driver_version="580.65.06").failed(
        "a driver of their own", "nvidia_gpu_driver_enabled"
    )
    assert not lab.get("clusterpolicy", "cluster-policy")["spec"]["driver"]["enabled"]


def test_an_upgrade_updates_the_crds_and_applies_sharing_counters_and_networks(lab):
    lab.kubectl(
        "patch", "crd", "clusterpolicies.nvidia.com", "--type=merge", "-p", '{"spec": {"names": {"listKind": "Old"}}}'
    )
    lab.kubectl("label", "node", "gpu-1", "pool=inference")
    lab.kubectl("label", "node", "gpu-2", "pool=notebooks")
    variables = {**SITE, **example("nvidia_sharing.yml"), **example("rdma.yml"), "nvidia_gpu_version": "v26.7.0"}
    lab.converge(**{**variables, "rdma_network_subnet": "192.0.2.0/30"}).failed("2 nodes x 2 need 4")
    lab.converge(**variables).passed()
    assert lab.releases()["gpu-operator"]["app_version"] == "v26.7.0"
    assert lab.get("crd", "clusterpolicies.nvidia.com")["spec"]["names"]["listKind"] == "ClusterPolicyList"
    assert allocatable(lab, "nvidia.com/gpu") == [14, 8]
    until("the adapters", lambda: allocatable(lab, "nvidia.com/hostdev") == [2, 2])
    assert (lab.names("ippools", "-A"), lab.names("network-attachment-definitions")) == (["gpuready-rdma"],) * 2
    assert lab.converge(**variables).passed().changed == 0


def test_a_run_without_the_variables_is_refused_and_so_is_removing_what_pods_use(lab):
    kinds = "clusterpolicies,nicclusterpolicies,hostdevicenetworks,ippools,secrets,configmaps"
    before = lab.written(kinds)
    kept = (
        '"selector": {"pool": "notebooks"}, "time_slices": 4}',
        "set rdma_network_mode: host_device",
        "set rdma_network_subnet: 192.168.240.0/22",
        'set gpuready_pull_secrets: ["default/registry"]',
        "set nvidia_gpu_counters_file: none",
    )
    for mode in ((), ("--check",)):
        lab.converge(*mode, gpuready_allow_disruption=True).failed(*kept)
    lab.converge("--tags", "rdma_network", gpuready_in_process=False).failed("set rdma_network_mode: none")
    removed = {**SITE, **example("nvidia_sharing.yml"), "nvidia_gpu_pools": [], "rdma_network_mode": "none"}
    with lab.gpu_pod("gpu-1", "nvidia.com/hostdev") as adapters, lab.gpu_pod("gpu-2", "nvidia.com/gpu") as slices:
        lab.converge(**removed).failed(f"takes adapters from {adapters}", f"takes GPUs from {slices}")
    assert lab.written(kinds) == before


def test_a_restarting_device_plugin_gets_no_node_blamed_or_cordoned(lab):
    lab.kubectl("rollout", "restart", "daemonset", "-n", "gpu-operator", "nvidia-device-plugin-daemonset")
    until("a node to lose its GPUs", lambda: 0 in allocatable(lab, "nvidia.com/gpu"))
    play = lab.probe(ddp_probe_backend="nccl", ddp_probe_quarantine=True).failed()
    assert ("faulty" in play.unhealthy.values(), play.report["quarantined"]) == (False, []), play.output
    assert lab.module("readiness_info")["findings"] == []


def test_the_probes_pods_take_the_adapters_that_it_finds(lab):
    watcher = lab.start("playbooks/probe.yml", ddp_probe_backend="nccl", ddp_probe_nodes="gpu-2", **SLOW_START)
    (pod,) = until("the probe's pod", lambda: lab.get("pods")["items"])
    lab.finish(watcher).failed("verdict is fail")
    assert (
        pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"] == "default/gpuready-rdma,default/gpuready-rdma"
    )
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8", "nvidia.com/hostdev": "2"}


def test_settings_that_are_removed_by_name_are_taken_out_of_the_cluster(lab):
    removed = "nvidia_gpu_pools=[] nvidia_gpu_counters_file=none gpuready_pull_secrets=[] rdma_network_mode=auto"
    unnamed = "rdma_network_interfaces=[] rdma_network_subnet=none"
    play = lab.converge("-e", removed, "-e", unnamed, gpuready_image_registry=MIRROR).passed()
    for gone in ("Secret gpu-operator/registry", "HostDeviceNetwork gpuready-rdma", "secondaryNetwork", "the label"):
        assert re.search(f"Removed .*{gone}", play.output), play.output
    until("whole GPUs", lambda: allocatable(lab, "nvidia.com/gpu") == [2, 2])
    assert lab.names(
        "configmaps,secrets,ippools,hostdevicenetworks", "-A", "-l", "gpuready.cluster/owner,owner!=helm"
    ) == ["gpuready-first-install"]
    assert "device-plugin.config" not in json.dumps([node["metadata"]["labels"] for node in lab.get("nodes")["items"]])
    assert lab.names("network-attachment-definitions") == []


def test_a_support_bundle_holds_the_policy_and_no_token_or_password(lab):
    proxy = {"gpuready_http_proxy": "http://bob:s3cret@127.0.0.1:9", "gpuready_image_registry": MIRROR}
    play = lab.converge("-vvv", gpuready_in_process=False, **proxy).passed()
    assert "s3cret" in json.dumps(lab.get("clusterpolicy", "cluster-policy"))
    assert "s3cret" not in play.output
    lab.play("playbooks/support.yml").passed()
    files = [path for path in lab.reports.glob("support-*/**/*") if path.is_file()]
    assert any(path.name == "cluster-policy.yaml" and "********@127.0.0.1" in path.read_text() for path in files)
    assert not any(b"s3cret" in path.read_bytes() for path in files)
    assert not any(lab.api.headers["Authorization"].split()[1].encode() in path.read_bytes() for path in files)


def test_a_node_that_is_down_is_listed_and_not_awaited(lab):
    labels = {**lab.get("node", "gpu-1")["metadata"]["labels"], "kubernetes.io/hostname": "down", "lab/bulk": "true"}
    lab.api.request("POST", "/api/v1/nodes", {"metadata": {"name": "down", "labels": labels}})
    try:
        policies = "clusterpolicies,nicclusterpolicies"
        until("the policies", lambda: {item["status"]["state"] for item in lab.get(policies)["items"]} == {"notReady"})
        result = lab.module("readiness_info", {"timeout": 20})
        assert (result["findings"], result.get("not_ready")) == ([], ["down"])
    finally:
        lab.kubectl("delete", "node", "down")
        lab.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=down", "--force", "--wait=false")


def test_uninstall_refuses_under_gpu_pods_then_removes_only_ours(lab):
    with lab.gpu_pod("gpu-1", "nvidia.com/gpu") as pod:
        lab.play("playbooks/uninstall.yml").failed(pod, "gpuready_allow_disruption")
    uninstall_spares_theirs(
        lab, "gpu-operator", {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "metadata": {"name": "theirs"}}
    )
    assert lab.names("clusterpolicies,nicclusterpolicies", "-A") == lab.names("secrets", *OURS) == []
