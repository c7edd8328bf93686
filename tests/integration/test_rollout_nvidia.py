"""Rollouts on NVIDIA nodes: the GPU driver, MIG and the RDMA driver."""

import pytest
from integration import rollouts
from integration.rollouts import QUICK, cordoned, kill, labelled, phase, read_until, result, start_job, states

from lab.shell import until

LAB = "--nodes 3 --gpus nvidia"
LABEL, GPU = "nvidia.com/cuda.driver-version.full", "nvidia.com/gpu"
SITE = {"nvidia_gpu_driver_enabled": True, "rdma_network_driver_enabled": True}


def version(number):
    return number, {**SITE, "nvidia_gpu_driver_version": number}


OLD, NEW, BAD, NEXT = map(version, ("570.172.08", "580.65.06", "580.82.07", "580.173.02"))


def driver_pods(lab, selector="app=nvidia-driver-daemonset"):
    pods = lab.get("pods", "-A", "-l", selector)["items"]
    return {pod["spec"]["nodeName"]: pod for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def uids(lab):
    return {node: pod["metadata"]["uid"] for node, pod in driver_pods(lab).items()}


@pytest.fixture(scope="module", autouse=True)
def _installed(lab):
    lab.converge(**OLD[1]).passed()


def test_every_node_gets_the_driver_and_the_job_ends_by_itself(lab):
    with rollouts.rolls_past_a_job(lab, LABEL, GPU, OLD, NEW):
        # This is what a node gets that joins or reboots now.
        daemon_set = lab.get("daemonset", "-n", "gpu-operator", "nvidia-driver-daemonset")
        assert OLD[0] in daemon_set["spec"]["template"]["spec"]["containers"][0]["image"]
    assert lab.get("clusterpolicy", "cluster-policy")["spec"]["driver"]["upgradePolicy"]["autoUpgrade"] is True


@pytest.mark.parametrize(("options", "cause"), [((), "slow-node"), (("--dead",), "gpus-missing")])
def test_a_bad_version_stops_at_the_canary(lab, fault, options, cause):
    fault("version", BAD[0], *options)
    before = uids(lab)
    rollouts.stops_at_the_canary(lab, LABEL, NEW, BAD, cause)
    assert [node for node, uid in uids(lab).items() if uid != before[node]] == ["gpu-1"]


def test_it_does_not_start_while_the_operator_is_upgrading_a_node(lab):
    lab.kubectl("label", "node", "gpu-2", "nvidia.com/gpu-driver-upgrade-state=drain-required")
    lab.roll(**NEXT[1]).failed("upgrading the NVIDIA driver of gpu-2 by itself")
    assert (cordoned(lab), lab.converge(**NEW[1]).passed().changed) == ([], 0)
    lab.kubectl("label", "node", "gpu-2", "nvidia.com/gpu-driver-upgrade-state-")


def test_a_version_that_does_not_exist_is_taken_back(lab):
    rollouts.stops_at_the_canary(lab, LABEL, NEW, version("580.x"), "image-pull")


def test_a_killed_rollout_is_rolled_back_by_the_old_variables(lab):
    process = lab.start("playbooks/rollout.yml", **NEXT[1], gpu_rollout_wave=1)
    read_until(process, "gpu-2: usable with")
    kill(lab, process)
    assert labelled(lab, LABEL) == [NEXT[0], NEXT[0], NEW[0]]
    lab.roll(**NEW[1]).passed()
    assert (states(lab), labelled(lab, LABEL), cordoned(lab)) == (
        ["rolled-back", "rolled-back", "done"],
        [NEW[0]] * 3,
        [],
    )
    assert lab.converge(**NEW[1]).passed().changed == 0


def test_a_kill_at_each_step_ends_in_the_same_state(lab):
    lab.kubectl("cordon", "gpu-3")
    steps = (
        "gpu-1: cordoned",
        "Probing gpu-1",
        "being changed",
        None,
        "usable with",
        "given back",
        "being changed",
        "gpu-3: passed, and is given",
    )
    for phrase in steps:
        process = lab.start("playbooks/rollout.yml", **NEXT[1])
        if phrase:
            read_until(process, phrase)
        else:
            until("the policy to name it", lambda: NEXT[0] in lab.kubectl("get", "clusterpolicy", "-o", "yaml"))
        kill(lab, process)
    lab.roll(**NEXT[1]).passed()
    assert (states(lab), labelled(lab, LABEL), cordoned(lab)) == (["done"] * 3, [NEXT[0]] * 3, ["gpu-3"])
    assert all(node["before"] and node["after"] for node in result(lab)["nodes"].values())
    assert lab.converge(**NEXT[1]).passed().changed == 0
    lab.kubectl("uncordon", "gpu-3")


def test_a_faulty_node_is_skipped_and_kept_from_the_operator_and_a_deadline_minds_budgets(lab, fault):
    was = labelled(lab, LABEL)[1]
    fault("gpu", "gpu-2", "ecc")
    start_job(lab, "gpu-3", GPU)
    lab.kubectl("create", "pdb", "train", "--selector=app=train", "--min-available=1")
    process = lab.start("playbooks/rollout.yml", **OLD[1], gpu_rollout_deadline="1s")
    read_until(process, "disruption budget")
    assert phase(lab) == "Running"
    lab.kubectl("delete", "pdb", "train")
    play = lab.finish(process).passed()
    assert (states(lab), cordoned(lab), lab.names("pods")) == (["done", "skipped", "done"], [], []), play.output
    assert "ecc-errors" in result(lab)["nodes"]["gpu-2"]["why"]
    site = lab.converge(**OLD[1]).passed()
    assert (site.changed, "left gpu-2 with another driver" in site.text) == (0, True)
    assert labelled(lab, LABEL) == [OLD[0], was, OLD[0]]
    fault("clear")
    lab.roll(**OLD[1]).passed()
    assert (labelled(lab, LABEL), labelled(lab, "nvidia.com/gpu-driver-upgrade.skip")) == ([OLD[0]] * 3, [None] * 3)


def test_mig_and_the_rdma_driver_roll_together(lab):
    pools = [{"name": "cut", "selector": {"kubernetes.io/hostname": "gpu-2"}, "mig_profile": "all-3g.40gb"}]
    wanted = {**SITE, "nvidia_gpu_pools": pools, "rdma_network_driver_version": "doca3.5.0-26.07-0.6.0.0-0"}
    lab.roll(**wanted, nvidia_gpu_values={"driver": {"kernelModuleType": "open"}}).failed("cannot go node by node")
    lab.roll(**wanted, **QUICK).passed()
    assert (states(lab), cordoned(lab)) == (["done"] * 3, [])
    assert labelled(lab, "nvidia.com/mig.config") == ["all-disabled", "all-3g.40gb", "all-disabled"]
    images = [pod["spec"]["containers"][0]["image"] for pod in driver_pods(lab, "nvidia.com/ofed-driver").values()]
    assert ["doca3.5.0" in image for image in images] == [True] * 3
    assert lab.converge(**wanted).passed().changed == 0


def test_uninstall_removes_what_rollouts_left(lab):
    lab.play("playbooks/uninstall.yml").passed()
    assert "gpuready-rollout" not in lab.names("configmaps", "-n", "kube-system")
    assert "gpuready.cluster/rollout" not in lab.kubectl("get", "nodes", "-o", "yaml")
