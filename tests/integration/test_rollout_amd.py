"""Rollouts on AMD nodes: the driver and partitions."""

import pytest
from integration import rollouts
from integration.rollouts import cordoned, labelled, nodes, states

from lab.shell import until

LAB = "--nodes 3 --cards MI300X"
LABEL, GPU = "amd.com/gpu.driver-version", "amd.com/gpu"
# With this policy the operator would drain and reboot every node by itself.
SITE = {
    "amd_gpu_driver_enabled": True,
    "amd_gpu_driver_image": "lab/amd",
    "amd_gpu_spec": {"driver": {"upgradePolicy": {"enable": True}}},
}


def version(number):
    return number, {**SITE, "amd_gpu_driver_version": number}


OLD, NEW, BAD = map(version, ("6.4.1", "6.4.3", "7.0"))


@pytest.fixture(scope="module", autouse=True)
def _installed(lab):
    lab.converge(**OLD[1]).passed()


def test_every_node_gets_the_driver_and_the_job_ends_by_itself(lab):
    with rollouts.rolls_past_a_job(lab, LABEL, GPU, OLD, NEW):
        driver = lab.get("deviceconfigs", "-A")["items"][0]["spec"]["driver"]
        assert (driver["version"], driver["upgradePolicy"]["enable"]) == (OLD[0], False)


@pytest.mark.parametrize(("options", "cause"), [((), "slow-node"), (("--dead",), "gpus-missing")])
def test_a_bad_version_stops_at_the_canary(lab, fault, options, cause):
    fault("version", BAD[0], *options)
    rollouts.stops_at_the_canary(lab, LABEL, version(labelled(lab, LABEL)[0]), BAD, cause)


def test_without_the_operators_policy_site_moves_the_nodes_itself(lab):
    lab.converge(**{**version("6.4.4")[1], "amd_gpu_spec": {}}).passed()
    until("the nodes to run it", lambda: labelled(lab, LABEL) == ["6.4.4"] * 3)


def test_a_profile_is_cut_anew_node_by_node_once_nothing_would_be_evicted(lab):
    def layout(mode):
        profile = {"profiles": [{"computePartition": mode, "memoryPartition": "NPS1"}]}
        return {**version("6.4.4")[1], "amd_gpu_spec": {}, "amd_gpu_partition_profiles": {"shared": profile}}

    lab.converge(**layout("SPX")).passed()
    lab.kubectl("label", "nodes", "gpu-1", "gpu-2", "dcm.amd.com/gpu-config-profile=shared")
    lab.kubectl("run", "web", "--image=busybox:1.36", '--overrides={"spec": {"nodeName": "gpu-2"}}')
    # The operators' own pods would be evicted too.
    for deployment in lab.get("deployments", "-A")["items"]:
        patch = '{"spec": {"template": {"spec": {"nodeName": "gpu-3"}}}}'
        lab.kubectl(
            "patch",
            "deployment",
            deployment["metadata"]["name"],
            "-n",
            deployment["metadata"]["namespace"],
            "-p",
            patch,
        )
    process = lab.start("playbooks/rollout.yml", **layout("CPX"))
    rollouts.read_until(process, "gpu-2 waits for default/web")
    assert [node["status"]["allocatable"][GPU] for node in nodes(lab).values()] == ["16", "2", "2"]
    lab.kubectl("delete", "pod", "web", "--force")
    lab.finish(process).passed()
    assert (states(lab), cordoned(lab)) == (["done"] * 3, [])
    assert [node["status"]["allocatable"][GPU] for node in nodes(lab).values()] == ["16", "16", "2"]
    assert labelled(lab, "dcm.amd.com/gpu-config-profile") == ["shared", "shared", None]
    assert "amd-dcm" not in str([node["spec"] for node in nodes(lab).values()])
    assert lab.converge(**layout("CPX")).passed().changed == 0
