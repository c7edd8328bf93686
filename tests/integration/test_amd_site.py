"""site.yml on four MI50 nodes with nothing installed."""

import json
import re

import pytest

from lab.layout import API, HELM3
from lab.shell import until

NODES = ["gpu-1", "gpu-2", "gpu-3", "gpu-4"]
NAMESPACE = ("-n", "kube-amd-gpu")


def device_config(lab, name="gpus"):
    return lab.get("deviceconfig", name, *NAMESPACE)["spec"]


def exporter_config(lab):
    return json.loads(lab.get("configmap", "gpus-exporter", *NAMESPACE)["data"]["config.json"])


def test_check_on_an_empty_cluster_plans_and_writes_nothing(lab):
    before = lab.written()
    play = lab.play("site.yml", "--check", "--diff", gpuready_vendors="AMD").passed()
    assert "Helm release node-feature-discovery/node-feature-discovery" in play.text
    assert "DeviceConfig kube-amd-gpu/gpus (not validated by the server)" in play.text
    assert lab.written() == before
    assert not lab.reports.exists()
    assert "a real run also installs: NVIDIA GPU Operator, NVIDIA Network Operator" in play.text
    assert "AMD GPU Operator, NVIDIA GPU Operator" in lab.play("site.yml", "--check").passed().text


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"ddp_probe_backend": "mpi"}, "must be one of: nccl, gloo"),
        ({"amd_gpu_exporter_confg": {}}, "Did you mean amd_gpu_exporter_config?"),
        ({"amd_gpu_exporter_config": {"GPUConfig": {"Fields": ["GPU_HELTH"]}}}, "Did you mean GPU_HEALTH?"),
        ({"amd_gpu_exporter_config_file": "nowhere.json"}, "Cannot read nowhere.json"),
        ({"amd_gpu_pools": [{"name": "a"}, {"name": "b", "selector": {"x": 1}}]}, "Pools a and b"),
        ({"gpuready_kube_context": "staging"}, "Did you mean gpuready_context?"),
        ({"ddp_probe_rules": ["nodes.["]}, "bad expression"),
    ],
)
def test_bad_variables_fail_before_anything_is_written(lab, variables, message):
    before = lab.written()
    lab.play("site.yml", **variables).failed(message)
    assert lab.written() == before


def test_defaults_bring_up_a_tainted_mi50_cluster_and_prove_it(lab):
    lab.kubectl("taint", "node", "gpu-2", "feature.node.kubernetes.io/amd-gpu=true:NoSchedule")
    play = lab.play("site.yml").passed()
    assert (play.report["verdict"], list(play.report["nodes"]), play.unhealthy) == ("pass", NODES, {})
    assert lab.releases()["amd-gpu-operator"]["chart"] == "gpu-operator-charts-v1.3.0"
    assert lab.names("deviceconfigs", "-A") == ["gpus"]
    assert [name for name in lab.names("deployments", "-A") if name.endswith("master")] == [
        "node-feature-discovery-master"
    ]
    assert "latest" not in json.dumps(device_config(lab))
    assert device_config(lab)["metricsExporter"]["image"].endswith(":v1.3.0")
    assert {"POD", "NAMESPACE"} <= set(exporter_config(lab)["GPUConfig"]["Labels"])
    assert (lab.names("pods"), lab.names("configmaps")) == ([], ["kube-root-ca.crt"])


@pytest.mark.parametrize("variable", ["gpuready_contxt", "gpuready_cluster"])
def test_uninstall_refuses_any_variable_that_it_does_not_know(lab, variable):
    lab.play("playbooks/uninstall.yml", **{variable: "staging"}).failed(f"{variable} is not a variable")
    assert "amd-gpu-operator" in lab.releases()


def test_every_playbook_first_names_the_cluster(lab):
    assert json.loads((lab.reports / "ddp_probe.json").read_text())["cluster"] == f"lab at {API}"
    for playbook in ("site.yml", *(f"playbooks/{name}.yml" for name in ("probe", "uninstall", "support", "diagnose"))):
        assert f"Cluster: lab at {API}" in lab.play(playbook, "--check", diagnose_job="none").text, playbook


def test_a_second_run_changes_nothing_and_needs_no_chart_repository(lab):
    before = lab.written()
    assert lab.play("site.yml", gpuready_chart_repository="http://127.0.0.1:9").passed().changed == 0
    assert lab.written() == before


@pytest.mark.parametrize("in_process", [True, False])
def test_cluster_info_lists_cards_and_owners(lab, in_process):
    info = lab.module("cluster_info", gpuready_in_process=in_process)
    assert (info["distribution"], info["vendors"], info["unknown_cards"]) == ("kubernetes", ["amd"], [])
    assert {name: (node["cards"], node["allocatable"]) for name, node in info["nodes"].items()} == dict.fromkeys(
        NODES, ({"MI50": 2}, 2)
    )
    owners = {name: component["owner"] for name, component in info["components"].items()}
    assert owners == dict.fromkeys(["nfd", "cert-manager", "kmm", "amd-gpu"], "gpuready")


@pytest.mark.parametrize("in_process", [True, False])
def test_a_hand_edit_shows_under_check_and_only_a_real_run_repairs_it(lab, in_process):
    edit = {"spec": {"metricsExporter": {"port": 5001}}, "metadata": {"labels": {"team": "ml"}}}
    lab.kubectl("patch", "deviceconfig", "gpus", *NAMESPACE, "--type=merge", "-p", json.dumps(edit))
    planned = lab.converge("--check", "--diff", gpuready_in_process=in_process).passed()
    assert planned.changed == 1
    assert re.search(r'^-\s+"?port"?: 5001,?\n\+\s+"?port"?: 5000', planned.output, re.MULTILINE)
    assert device_config(lab)["metricsExporter"]["port"] == 5001
    assert lab.converge(gpuready_in_process=in_process).passed().changed == 1
    assert device_config(lab)["metricsExporter"]["port"] == 5000
    assert lab.get("deviceconfig", "gpus", *NAMESPACE)["metadata"]["labels"]["team"] == "ml"


def test_pods_that_outlived_an_undone_change_are_not_waited_for(lab):
    lab.kubectl(
        "label", "pods", *NAMESPACE, "-l", "pod-template-generation", "pod-template-generation=0", "--overwrite"
    )
    assert lab.module("readiness_info", {"timeout": 20})["findings"] == []


def test_a_config_file_is_checked_against_the_exporter_that_the_cards_need(lab, tmp_path):
    path = tmp_path / "config.json"
    path.write_text('{"GPUConfig": {"Fields": ["PCIE_NACK_RECEIVED_COUNT"]}}')
    before = lab.written()
    later_name = lab.converge("--check", amd_gpu_exporter_config_file=str(path)).passed().text
    assert "for exporter v1.3.0: GPUConfig.Fields has PCIE_NACK_RECEIVED_COUNT, which this release lacks" in later_name
    assert "Did you mean PCIE_NAC_RECEIVED_COUNT?" in later_name
    path.write_text('{"GPUConfig": {"Fields": ["GPU_HEALHT"]}}')
    lab.converge(amd_gpu_exporter_config_file=str(path)).failed("unknown name GPU_HEALHT", "Did you mean GPU_HEALTH?")
    assert lab.written() == before
    path.write_bytes(b'\xef\xbb\xbf{\r\n"gpuconfig": {"fields": ["gpu_health"]}\r\n}\r\n')
    planned = lab.converge("--check", "--diff", amd_gpu_exporter_config_file=str(path)).passed()
    assert re.search(r"^\+.*GPU_HEALTH[^\n]{0,6}$", planned.output, re.MULTILINE), planned.output
    lab.converge(amd_gpu_exporter_config_file=str(path), gpuready_in_process=False).passed()
    assert exporter_config(lab) == {"GPUConfig": {"Fields": ["GPU_HEALTH"]}}


def test_a_missing_object_of_a_release_is_restored_by_helm_3(lab):
    lab.kubectl("delete", "deployment", "-n", "cert-manager", "cert-manager")
    assert "Deployment cert-manager/cert-manager is missing" in lab.converge("--check", "--diff").text
    lab.converge(env={"PATH": f"{HELM3}:{lab.env['PATH']}"}).passed()
    assert lab.names("deployments", "-n", "cert-manager") == ["cert-manager"]
    assert lab.converge().passed().changed == 0


def test_a_node_without_a_driver_is_named_and_the_others_are_probed(lab, fault):
    fault("driver", "gpu-3")
    lab.kubectl("delete", "pods", *NAMESPACE, "-l", "daemonset-name", "--field-selector=spec.nodeName=gpu-3", "--force")
    play = lab.play("site.yml").failed("amdgpu module is not loaded on gpu-3", "driver-init", "amd_gpu_driver_enabled")
    assert (play.found, play.unhealthy) == ([("node", ["gpu-3"], "driver-missing")], {"gpu-3": "faulty"})
    assert play.report["groups"][0]["nodes"] == ["gpu-1", "gpu-2", "gpu-4"]
    lab.converge().failed("Some nodes cannot be used", "gpu-3")


def test_busy_nodes_are_left_alone(lab):
    until("the GPUs to come back", lambda: lab.get("node", "gpu-3")["status"]["allocatable"]["amd.com/gpu"] == "2")
    with lab.gpu_pod("gpu-1") as pod:
        play = lab.probe().passed()
        assert (play.report["verdict"], play.unhealthy) == ("partial", {"gpu-1": "untested"})
        assert pod in play.text
        assert lab.probe(ddp_probe_nodes="gpu-1").failed("busy").report["verdict"] == "inconclusive"
        assert lab.play("site.yml", ddp_probe_nodes="gpu-1").passed().report["verdict"] == "inconclusive"
        driver = {"amd_gpu_driver_enabled": True, "amd_gpu_driver_version": "6.4", "amd_gpu_driver_image": "lab/amd"}
        lab.converge(**driver).failed("reload the amdgpu driver", pod)
        assert lab.converge("--check", gpuready_allow_disruption="yes", **driver).passed().changed == 1


def test_nccl_never_falls_back_to_the_cpu(lab):
    play = lab.probe(ddp_probe_backend="nccl", ddp_probe_nodes="gpu-1,gpu-2").failed()
    # Which cause it is depends on whether pip chose torch's CPU build or its CUDA build.
    outcome = play.report["verdict"], play.report["findings"][0]["cause"], set(play.unhealthy.values())
    assert outcome in (("fail", "cpu-only-torch", {"untested"}), ("fail", "no-gpu-visible", {"suspect"}))


def test_pools_replace_the_default_and_must_not_share_a_node(lab):
    lab.kubectl("label", "nodes", "gpu-1", "gpu-2", "pool=a")
    lab.kubectl("label", "nodes", "gpu-2", "gpu-3", "gpu-4", "rack=7")
    pools = [{"name": "a", "selector": {"pool": "a"}}, {"name": "b", "selector": {"rack": 7}}]
    lab.converge(amd_gpu_pools=pools).failed("overlap on gpu-2")
    lab.kubectl("label", "node", "gpu-2", "rack-")
    profiles = {"whole": {"profiles": [{"computePartition": "SPX", "memoryPartition": "NPS1"}]}}
    options = {"amd_gpu_test_runner_enabled": "true", "amd_gpu_partition_profiles": profiles}
    lab.converge(amd_gpu_pools=pools, **options).passed()
    assert lab.names("deviceconfigs", "-A") == ["a", "b"]
    assert {"a-test-runner", "b-device-config-manager"} <= set(lab.names("daemonsets", *NAMESPACE))
    before = lab.written("deviceconfigs,configmaps")
    lab.converge().failed(
        'set amd_gpu_pools: [{"name": "a", "selector": {"pool": "a"}}, {"name": "b", "selector": {"rack": "7"}}]',
        "set amd_gpu_test_runner_enabled: false",
        f"set amd_gpu_partition_profiles: {json.dumps(profiles)}",
    )
    removed = {"amd_gpu_test_runner_enabled": False, "amd_gpu_partition_profiles": {}}
    with lab.gpu_pod("gpu-4") as pod:
        lab.converge(amd_gpu_pools=pools[:1], **options).failed("remove the AMD device plugin of gpu-3, gpu-4", pod)
    assert lab.written("deviceconfigs,configmaps") == before
    assert "Removed ConfigMap kube-amd-gpu/a-partitions" in lab.converge(amd_gpu_pools=pools, **removed).passed().text
    assert lab.names("configmaps", *NAMESPACE) == ["a-exporter", "b-exporter", "kube-root-ca.crt"]


def test_a_wrong_image_ends_the_wait_and_blames_no_node(lab):
    pools = [{"name": "a", "selector": {"pool": "a"}}]
    result = lab.module("amd_gpu", {"pools": pools, "device_plugin_version": "0.0.0"})
    assert {(item["scope"], item["cause"]) for item in result["findings"]} == {("cluster", "image-pull")}
    assert "0.0.0" in result["msg"]
