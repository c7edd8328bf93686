"""NVIDIA's platforms, counters and RDMA, and the traps in the public reports that need no cluster."""

import json

import pytest
import yaml
from unit.builders import node, params, probe_settings

from lab.layout import ROOT
from plugins.module_utils._base.data import contains
from plugins.module_utils._base.task import Error
from plugins.module_utils._inventory import distribution
from plugins.module_utils._inventory.rdma import Network, rdma_resources
from plugins.module_utils._nvidia import counters, objects, readiness
from plugins.module_utils._nvidia.platforms import Found, quirks
from plugins.module_utils._probe.launch import rdma
from plugins.module_utils._probe.launch.images import IMAGES, image_for
from plugins.module_utils._probe.launch.pod import Pods, gpu_request
from plugins.modules import nfd, nvidia_gpu, rdma_network

H100 = "10de:2330:0302"
OWNER = {"metadata": {"name": "ddp-probe-1", "namespace": "train", "uid": "u", "labels": {}}}


def planned(kubelet, os_image="Ubuntu", labels=None, host_driver=False, **given):
    machine = node(labels=labels, info={"kubeletVersion": kubelet})
    platform = quirks(distribution.detect([machine]), Found(os_image, host_driver))
    return objects.plan(nvidia_gpu.parse(params(nvidia_gpu, **given)), platform, "gpu-operator")


OFF = {"enabled": False}
K3S = {"toolkit": {"env": [{"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}]}}


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ({"kubelet": "v1.34.0"}, {"driver": {"enabled": True}}),
        ({"kubelet": "v1.34.0", "host_driver": True}, {"driver": OFF}),
        (
            {"kubelet": "v1.33.1-eks-a", "os_image": "Amazon Linux 2023", "host_driver": True},
            {"driver": OFF, "toolkit": OFF},
        ),
        ({"kubelet": "v1.33.1-eks-a", "os_image": "Bottlerocket OS"}, {"driver": OFF, "devicePlugin": OFF}),
        (
            {"kubelet": "v1.33.1-gke.1", "os_image": "Container-Optimized OS"},
            {"driver": OFF, "hostPaths": {"driverInstallDir": "/home/kubernetes/bin/nvidia"}},
        ),
        (
            {"kubelet": "v1.33.1", "labels": {"kubernetes.azure.com/cluster": "c"}, "host_driver": True},
            {"toolkit": OFF, "operator": {"runtimeClass": "nvidia-container-runtime"}},
        ),
        ({"kubelet": "v1.33.1+rke2r1"}, K3S),
        ({"kubelet": "v1.33.1+k3s1"}, K3S),
        (
            {"kubelet": "v1.33.1-eks-a", "os_image": "Bottlerocket", "toolkit_enabled": True},
            {"toolkit": {"enabled": True}},
        ),
    ],
)
def test_each_platform_gets_its_settings_unless_overridden(cluster, expected):
    assert contains(planned(**cluster)[0], expected)


def test_gke_gets_a_quota_for_critical_pods():
    assert [item["kind"] for item in planned("v1.33.1-gke.1")[1]] == ["ResourceQuota"]


def test_the_device_plugin_never_hands_out_rdma_devices():
    assert {"name": "MOFED_ENABLED", "value": "false"} in planned("v1.34.0", version="v26.3.1")[0]["devicePlugin"][
        "env"
    ]


def test_another_number_of_slices_restarts_the_plugin():
    names = {
        planned("v1.34.0", pools=[{"name": "a", "time_slices": n}])[0]["devicePlugin"]["config"]["name"] for n in (2, 4)
    }
    assert len(names) == 2


@pytest.mark.parametrize(
    ("module", "given", "message"),
    [
        (
            nfd,
            {"values": {"worker": {"config": {"sources": {"pci": {"deviceLabelFields": ["vendor", "device"]}}}}}},
            "stops them",
        ),
        (nvidia_gpu, {"version": "v25.10.0", "values": {"driver": {"rdma": {"useHostMofed": True}}}}, "for ever"),
        (rdma_network, {"mode": "host_device", "subnet": "192.0.2.0/24"}, "management interface"),
        (rdma_network, {"interfaces": "a", "subnet": "192.0.2.1/24"}, "host bits"),
    ],
)
def test_known_traps_are_refused(module, given, message):
    with pytest.raises(Error, match=message):
        module.parse(params(module, **given))


def test_counters_as_people_save_them_give_the_clean_result():
    clean = counters.normalise("DCGM_FI_DEV_GPU_UTIL, gauge, Busy, in %\ndcgm_gpu_temp, gauge, Heat", "f")
    assert clean == 'DCGM_FI_DEV_GPU_UTIL,gauge,"Busy, in %"\ndcgm_gpu_temp,gauge,Heat\n'
    messy = '# note\r\n\r\n,,\r\n dcgm_fi_dev_gpu_util ,GAUGE,"Busy, in %",\r\nDCGM_GPU_TEMP,gauge,Heat\r\n'
    assert counters.normalise(messy, "f") == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nDCGM_FI_DEV_GPU_UTILL, gauge, x",
            "Line 2 has the unknown field DCGM_FI_DEV_GPU_UTILL. Did you mean DCGM_FI_DEV_GPU_UTIL?",
        ),
        ("DCGM_FI_DEV_GPU_UTIL, guage, x", "type guage"),
        ("DCGM_FI_DEV_GPU_UTIL;gauge;x", "separated by commas"),
        ("# nothing", "lists no field"),
    ],
)
def test_a_bad_counters_file_is_named(text, message):
    with pytest.raises(Error) as error:
        counters.normalise(text, "f")
    assert message in str(error.value)


def test_upstreams_counters_are_accepted(shared):
    text = (shared / "upstream/data/dcgm-default-counters.csv").read_text()
    assert len(counters.normalise(text, "f").splitlines()) == 26


def agent_pod(machine, networks=(), **given):
    settings = probe_settings(**given)
    return Pods(OWNER, settings).agent(0, machine, "image", rdma.request(machine, networks, "train", settings))


@pytest.mark.parametrize("name", ["gpu-1", "gpu-2"])
def test_the_pod_for_8_gpus_and_8_host_devices(name):
    taint = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    machine = node(name, [H100] * 8, resources={"nvidia.com/gpu": 8, "nvidia.com/hostdev": 8}, taints=[taint])
    networks = [Network(namespace, "hostdevice-net", "nvidia.com/hostdev", False) for namespace in ("other", "train")]
    pod = agent_pod(machine, networks)
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    assert (spec["nodeName"], pod["metadata"]["namespace"]) == (name, OWNER["metadata"]["namespace"])
    assert pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"].split(",") == ["train/hostdevice-net"] * 8
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8", "nvidia.com/hostdev": "8"}
    assert set(container["resources"]["requests"]) == {"cpu", "memory"}
    assert container["command"][:2] == ["python3", container["volumeMounts"][0]["mountPath"] + "/agent.py"]
    assert {"name": "shm", "mountPath": "/dev/shm"} in container["volumeMounts"]
    assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}} in spec["volumes"]
    assert (spec["restartPolicy"], spec["activeDeadlineSeconds"] > 0) == ("Never", True)
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["IPC_LOCK"]}
    assert spec["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    env = {item["name"]: item["value"] for item in container["env"]}
    assert (env["NCCL_NET"], env["NCCL_SOCKET_IFNAME"], "MASTER_ADDR" in env) == ("IB", "eth0", False)
    assert 'NCCL_DEBUG_SUBSYS="INIT,NET,' in (ROOT / "probe/rank.py").read_text()
    assert not any(word in json.dumps(pod) for word in ("apt", "sleep", "hostPath", "privileged"))


def test_the_pod_for_efa():
    machine = node(
        devices=[H100] * 8, resources={"nvidia.com/gpu": 8, "vpc.amazonaws.com/efa": 32, "hugepages-2Mi": "10562Mi"}
    )
    (container,) = agent_pod(machine)["spec"]["containers"]
    limits = container["resources"]["limits"]
    assert (limits["vpc.amazonaws.com/efa"], limits["hugepages-2Mi"], "memory" in limits) == ("32", "5120Mi", True)
    env = {item["name"]: item["value"] for item in container["env"]}
    assert (env["FI_PROVIDER"], "NCCL_NET" in env) == ("efa", False)


def test_a_shared_plugin_is_asked_for_one_unit_and_gloo_for_nothing():
    machine = node(devices=[H100], resources={"nvidia.com/gpu": 1, "rdma/hca": "1k", "example.com/library": 3})
    assert rdma_resources(machine) == {"rdma/hca": 1000}
    assert agent_pod(machine)["spec"]["containers"][0]["resources"]["limits"] == {
        "nvidia.com/gpu": "1",
        "rdma/hca": "1",
    }
    assert "limits" not in agent_pod(machine, backend="gloo")["spec"]["containers"][0]["resources"]


@pytest.mark.parametrize(
    ("labels", "resources", "expected"),
    [
        ({"nvidia.com/gpu.replicas": "4"}, {"nvidia.com/gpu": 8}, ({"nvidia.com/gpu": 8}, 2)),
        ({}, {"nvidia.com/mig-1g.10gb": 14}, ({"nvidia.com/mig-1g.10gb": 1}, 1)),
    ],
)
def test_shared_and_cut_gpus_are_not_taken_for_missing_ones(labels, resources, expected):
    assert gpu_request(node(devices=[H100] * 2, labels=labels, resources=resources)) == expected


@pytest.mark.parametrize(("driver", "image"), [("595", "nvidia"), ("550", "nvidia-cuda12")])
def test_the_image_suits_the_driver(driver, image):
    assert image_for("nvidia", [node(labels={"nvidia.com/cuda.driver-version.major": driver})]) == IMAGES[image]


def test_the_example_constraints_are_those_that_the_probe_would_make():
    assert yaml.safe_load((ROOT / "examples/rbac/probe-openshift.yml").read_text()) == rdma.scc("gpuready-probe")


@pytest.mark.parametrize(
    ("plugin", "stale"),
    [
        ({"version": "v1", "config": {"name": "gpuready-sharing-1"}}, None),
        ({"version": "v2", "config": {"name": "gpuready-sharing-1"}}, "no operand runs lab/plugin:v2 yet."),
        ({"version": "v1"}, "an operand still uses ConfigMap gpuready-sharing-1."),
    ],
)
def test_a_policy_that_is_still_ready_from_before_a_change_does_not_end_the_wait(plugin, stale):
    operand = {"containers": [{"image": "lab/plugin:v1"}], "volumes": [{"configMap": {"name": "gpuready-sharing-1"}}]}
    policy = {
        "spec": {"devicePlugin": {"repository": "lab", "image": "plugin", **plugin}},
        "status": {"state": "ready"},
    }
    assert readiness._not_acted_on(policy, [{"spec": {"template": {"spec": operand}}}]) == stale
