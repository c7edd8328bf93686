"""The probe's pods for the fabrics, GPUs and jobs that clusters have. The objects are shaped as upstream's are."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from unit.builders import node, probe_settings
from unit.simulation import IB, SOCKET, Cluster

from lab.layout import ROOT
from plugins.module_utils._inventory.claims import claimable_gpus
from plugins.module_utils._inventory.rdma import rdma_resources
from plugins.module_utils._kube.kinds import NETWORK_ATTACHMENT
from plugins.module_utils._probe.launch.kubernetes import job_template, rdma
from plugins.module_utils._probe.launch.kubernetes.gpu_requests import ONE_SHARE_ONLY, gpu_request
from plugins.module_utils._probe.launch.kubernetes.images import groups_of
from plugins.module_utils._probe.launch.kubernetes.overlay_builder import PodOverlayBuilder
from plugins.module_utils._probe.launch.kubernetes.pod import Pods
from plugins.module_utils._probe.launch.slurm import node_choice
from plugins.module_utils._probe.plan.record import Target
from plugins.module_utils._ready.gpus import missing_gpus
from plugins.module_utils._slurm.commands import Host

H100, B200, V100, MI300X, CONNECTX = (
    "10de:2330:0302",
    "10de:2901:0302",
    "10de:1db5:0302",
    "1002:74a1:1200",
    "15b3:1021:0207",
)
OWNER = {"metadata": {"name": "ddp-probe-1", "namespace": "train", "uid": "u", "labels": {}}}
EIGHT, ONE = {"nvidia.com/gpu": 8}, ({"nvidia.com/gpu": 1}, 1)
TYPE = "node.kubernetes.io/instance-type"


class Api:
    """It serves every kind, holds these objects, and notes what is created."""

    def __init__(self, *objects):
        self.objects, self.created = objects, []

    def items_if_allowed(self, kind, namespace=None, fields="", **filters):
        named = fields.partition("=")[2]
        return [item for item in self.objects if item["kind"] == kind.name and named in ("", item["metadata"]["name"])]

    def get(self, kind, name, namespace=None):
        found = self.items_if_allowed(kind, fields=f"metadata.name={name}")
        return next((item for item in found if item.get("apiVersion", kind.api_version) == kind.api_version), {})

    def first_served(self, *kinds):
        return kinds[0]

    def serves(self, kind):
        return True

    def request(self, method, path, body):
        self.created.append(body)
        return body


def agent_pods(machines, api=None, scc=None, **given):
    api, settings = api or Api(), probe_settings(**given)
    job = job_template.find(api, "train", settings.kubernetes.like) if "like" in given else None
    overlay_builder = PodOverlayBuilder(api, settings, "train", {machine.name: machine for machine in machines}, job)
    overlays = overlay_builder.overlays([machine.name for machine in machines], OWNER)
    return [Pods(OWNER, settings, scc).agent(0, machine, overlays[machine.name], 8) for machine in machines]


def agent_pod(machine, api=None, **given):
    return agent_pods([machine], api, **given)[0]


def container_of(pod):
    return pod["spec"]["containers"][0]


def env_of(pod):
    return {item["name"]: item.get("value") for item in container_of(pod)["env"]}


@pytest.mark.parametrize("name", ["gpu-1", "gpu-2"])
def test_the_pod_for_8_gpus_and_8_host_devices(name):
    taint = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    machine = node(name, [H100] * 8, resources={"nvidia.com/gpu": 8, "nvidia.com/hostdev": 8}, taints=[taint])
    metadata = {"annotations": {"k8s.v1.cni.cncf.io/resourceName": "nvidia.com/hostdev"}}
    networks = [NETWORK_ATTACHMENT.new("hostdevice-net", home, metadata=metadata) for home in ("other", "train")]
    pod = agent_pod(machine, Api(*networks))
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    assert (spec["nodeName"], pod["metadata"]["namespace"]) == (name, OWNER["metadata"]["namespace"])
    assert pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"].split(",") == ["train/hostdevice-net"] * 8
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8", "nvidia.com/hostdev": "8"}
    assert set(container["resources"]["requests"]) == {"cpu", "memory"}
    assert container["args"][:2] == ["python3", container["volumeMounts"][0]["mountPath"] + "/start.py"]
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
        ({"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "mps"}, {"nvidia.com/gpu": 8}, ONE),
        ({"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"}, {"nvidia.com/gpu": 8}, ONE),
        ({"cloud.google.com/gke-gpu-partition-size": "1g.10gb"}, {"nvidia.com/gpu": 14}, ONE),
        ({}, {"nvidia.com/mig-1g.10gb": 14}, ({"nvidia.com/mig-1g.10gb": 1}, 1)),
    ],
)
def test_shared_and_cut_gpus_are_not_taken_for_missing_ones(labels, resources, expected):
    assert gpu_request(node(devices=[H100] * 2, labels=labels, resources=resources))[:2] == expected


def test_efa_gets_an_image_with_its_plugin_and_only_our_own_images_keep_their_entry_point():
    machine = node(devices=[H100] * 8, resources={**EIGHT, "vpc.amazonaws.com/efa": 32})
    assert "deep-learning-containers" in container_of(agent_pod(machine))["image"]
    assert ["command" in container_of(agent_pod(machine, **given)) for given in ({}, {"image": "mine"})] == [
        False,
        True,
    ]


def test_the_agent_starts_after_the_images_and_the_fabrics_set_up_and_the_users_values_stand(tmp_path):
    (tmp_path / "start.py").write_text((ROOT / "probe/start.py").read_text())
    (tmp_path / "agent.py").write_text("import os, sys; print(*map(os.environ.get, 'ABC'), *sys.argv[1:])")
    (tmp_path / "bashrc").write_text("export A=image C=image")
    env = {
        "BASH_ENV": str(tmp_path / "bashrc"),
        "GPUREADY_SETUP": "export B=fabric",
        "GPUREADY_KEEP": "C",
        "C": "$(user)",
    }
    said = [
        subprocess.check_output([sys.executable, tmp_path / "start.py", "gpu-1"], env={**env, "PATH": path}, text=True)
        for path in ("/usr/bin:/bin", "/none")
    ]
    assert said == ["image fabric $(user) gpu-1\n", "None None $(user) gpu-1\n"]


def test_each_kind_of_card_gets_the_oldest_image_that_its_nodes_need():
    def machine(name, card, driver=None):
        return node(name, [card], {"nvidia.com/cuda.driver-version.major": driver} if driver else {})

    machines = [
        machine("h", H100, "595"),
        machine("b", B200),
        machine("v", V100, "580"),
        node("gke", resources=EIGHT, labels={"cloud.google.com/gke-accelerator": "nvidia-b200"}),
    ]
    assert groups_of(machines) == {
        "h": "nvidia",
        "b": "nvidia-cuda12.8",
        "v": "nvidia-cuda12",
        "gke": "nvidia-cuda12.8",
    }
    upgrading = [machine("h1", H100, "595"), machine("h2", H100, "570"), machine("b", B200, "595")]
    assert groups_of(upgrading) == {"h1": "nvidia-cuda12", "h2": "nvidia-cuda12", "b": "nvidia"}


@pytest.mark.parametrize(
    ("resource", "offered", "asked"),
    [
        ("rdma/ib", 8, "8"),
        ("rdma/shared_ib", 63, "1"),
        ("nvidia.com/mlnxnics", 8, "8"),
        ("nvidia.com/roce_gdr", "1k", "1"),
        ("nvidia.com/sriov-rdma-vf", 8, "8"),
    ],
)
def test_adapters_are_asked_for_by_their_number_and_not_by_their_name(resource, offered, asked):
    machine = node(devices=[H100, CONNECTX] * 8, resources={**EIGHT, resource: offered})
    assert container_of(agent_pod(machine))["resources"]["limits"] == {"nvidia.com/gpu": "8", resource: asked}


def gke(machine, *networks):
    resources = {f"networking.gke.io.networks/{name}{end}": 1 for name in networks for end in ("", ".IP")}
    return node(devices=[H100] * 8, labels={TYPE: machine}, resources={**EIGHT, **resources})


def interfaces_of(pod):
    return [item["network"] for item in json.loads(pod["metadata"]["annotations"]["networking.gke.io/interfaces"])]


def test_gkes_rdma_gets_its_networks_and_googles_plugin():
    networks = [f"rdma-{number}" for number in range(8)]
    pod = agent_pod(gke("a3-ultragpu-8g", "gvnic-1", *networks))
    assert (interfaces_of(pod), container_of(pod)["resources"]["limits"]) == (
        ["default", *networks],
        {"nvidia.com/gpu": "8"},
    )
    assert ("set_nccl_env.sh" in env_of(pod)["GPUREADY_SETUP"], "NCCL_NET" in env_of(pod)) == (True, False)
    assert "/home/kubernetes/bin/gib" in json.dumps(pod["spec"]["volumes"])


def test_tcpxo_gets_its_daemon_which_ends_with_the_agent():
    pod = agent_pod(gke("a3-megagpu-8g", *(f"vpc{number}" for number in range(1, 9))))
    (daemon,) = pod["spec"]["initContainers"]
    assert (daemon["name"], daemon["restartPolicy"], len(interfaces_of(pod))) == ("tcpxo-daemon", "Always", 9)
    assert "/dev/dmabuf_import_helper" in pod["metadata"]["annotations"]["devices.gke.io/container.tcpxo-daemon"]


@pytest.mark.parametrize(
    "machine",
    [
        gke("a3-highgpu-8g"),
        node(devices=[H100, "1d0f:efa1:0200"], resources=EIGHT),
        node(devices=[MI300X] * 8, resources={"amd.com/gpu": 8, "amd.com/nic": 8}),
        node(devices=[MI300X, "14e4:1760:0200"] * 8, resources={"amd.com/gpu": 8, "rdma/bnxt": 63}),
    ],
)
@pytest.mark.parametrize("faults", [{}, {"hung": {"n1": "init"}}, {"slow": {"n2": 0.1}}])
def test_a_fabric_that_was_not_driven_is_no_pass_and_blames_nobody(machine, faults):
    target = PodOverlayBuilder(Api(), probe_settings(), "train", {machine.name: machine}, None).with_pod_details(
        Target(machine.name)
    )
    assert "NCCL_NET" not in env_of(agent_pod(machine))

    class OnThatFabric(Cluster):
        def target(self, name):
            return replace(
                super().target(name),
                offers_rdma=target.offers_rdma,
                fabric=target.fabric,
                fabric_advice=target.fabric_advice,
            )

    names = [f"n{number}" for number in range(4)]
    assessment = OnThatFabric(4, logs={name: [SOCKET] for name in names}, **faults).probe()
    (problem,) = assessment.problems
    assert (assessment.findings, assessment.states, list(problem.nodes), "ddp_probe_like" in problem.fix) == (
        [],
        dict.fromkeys(names, "untested"),
        names,
        True,
    )
    driven = OnThatFabric(4, logs={name: [f"{IB}/GDRDMA"] for name in names}, **faults).probe()
    assert (driven.problems, len(driven.findings)) == ([], len(faults))


def test_nodes_of_an_nvlink_domain_claim_an_imex_channel_through_the_scheduler():
    api = Api()
    pods = agent_pods(
        [node(name, [B200] * 4, {"nvidia.com/gpu.clique": "u.1"}, {"nvidia.com/gpu": 4}) for name in "ab"], api
    )
    (domain,) = api.created
    template = domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
    assert pods[0]["spec"]["resourceClaims"] == [{"name": "imex-channel", "resourceClaimTemplateName": template}]
    assert (domain["kind"], "nodeName" in pods[0]["spec"], "affinity" in pods[0]["spec"]) == (
        "ComputeDomain",
        False,
        True,
    )


def test_gpus_that_are_offered_by_claim_are_not_missing_and_are_claimed():
    def resource_slice(name, *kinds):
        devices = [
            {"name": f"gpu-{number}", "attributes": {"type": {"string": kind}}} for number, kind in enumerate(kinds)
        ]
        return {
            "kind": "ResourceSlice",
            "metadata": {"name": name},
            "spec": {"driver": "gpu.nvidia.com", "nodeName": name, "devices": devices},
        }

    api = Api(resource_slice("whole", "gpu", "gpu"), resource_slice("short", "gpu"))
    whole, short = (replace(node(name, [H100] * 2), claimable=claimable_gpus(api)[name]) for name in ("whole", "short"))
    assert (missing_gpus(whole), missing_gpus(short).cause) == (None, "gpus-missing")
    assert container_of(agent_pod(whole, api))["resources"]["claims"] == [{"name": "gpus"}]
    assert api.created[0]["spec"]["spec"]["devices"]["requests"][0]["exactly"] == {
        "deviceClassName": "gpu.nvidia.com",
        "count": 2,
    }


def test_a_plugin_that_refuses_several_shares_is_asked_for_one():
    assert ONE_SHARE_ONLY.search("Allocate failed: maximum request size for shared resources is 1; found 8")
    machine = node(devices=[H100] * 2, labels={"nvidia.com/gpu.replicas": "4"}, resources=EIGHT)
    assert gpu_request(machine, one_share_only=True) == (*ONE, False)


def test_slurms_mig_devices_are_not_taken_for_gpus():
    target = node_choice.target(Host("a", "gpu", "idle", "gpu:1g.10gb:56(S:0-1)", "", "a", ""), False, "", "")
    assert (target.gpus, target.some_gpus_only) == (1, True)


@pytest.mark.parametrize(
    ("kubelet", "runtimes", "name"),
    [
        ("v1.33.1+k3s1", (), "nvidia"),
        ("v1.33.1", (), None),
        ("v1.33.1", ("nvidia",), "nvidia"),
        ("v1.33.1+k3s1", ("runc",), None),
    ],
)
def test_a_runtime_class_is_named_where_the_node_needs_and_has_it(kubelet, runtimes, name):
    machine = replace(
        node(devices=[H100] * 8, resources=EIGHT, info={"kubeletVersion": kubelet}), runtimes=frozenset(runtimes)
    )
    api = Api({"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"})
    assert agent_pod(machine, api)["spec"].get("runtimeClassName") == name


def test_on_openshift_an_rdma_pod_is_root_where_its_constraints_allow():
    machine, older = (
        node(devices=[H100], resources={**EIGHT, "rdma/hca": 63}),
        {**rdma.scc("a"), "runAsUser": {"type": "MustRunAsRange"}},
    )
    assert [
        container_of(agent_pod(machine, scc=scc))["securityContext"].get("runAsUser") for scc in (rdma.scc("a"), older)
    ] == [0, None]


SECRET = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}
VOLUMES = {
    "libraries": {"hostPath": {"path": "/opt/fabric"}},
    "devices": {"hostPath": {"path": "/dev/fabric"}},
    "data": {"persistentVolumeClaim": {"claimName": "data"}},
    "disk": {"persistentVolumeClaim": {"claimName": "disk"}},
    "socket": {"emptyDir": {}},
}
WORKER = {
    "metadata": {
        "labels": {"kueue.x-k8s.io/queue-name": "research"},
        "annotations": {
            "fabric.example/lanes": "8",
            "devices.gke.io/container.pytorch": "x",
            "scheduling.k8s.io/group-name": "llama",
        },
    },
    "spec": {
        "priorityClassName": "urgent",
        "schedulerName": "volcano",
        "runtimeClassName": "kata",
        "resourceClaims": [
            {"name": "nic", "resourceClaimName": "in-use"},
            {"name": "imex", "resourceClaimTemplateName": "imex"},
        ],
        "initContainers": [{"name": "download", "image": "curl"}],
        "containers": [
            {
                "name": "daemon",
                "image": "daemon",
                "livenessProbe": {},
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            },
            {
                "name": "pytorch",
                "image": "llama:7",
                "command": ["torchrun", "train.py"],
                "env": [SECRET, {"name": "NCCL_NET", "value": "Unheard"}, {"name": "MASTER_ADDR", "value": "llama-0"}],
                "resources": {"limits": {**EIGHT, "fabric.example/lane": 8}},
                "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in VOLUMES],
            },
        ],
        "volumes": [{"name": name, **source} for name, source in VOLUMES.items()],
    },
}
LAUNCHER = {"spec": {"containers": [{"name": "mpirun", "image": "launcher"}]}}


@pytest.mark.parametrize(
    ("api_version", "kind", "spec"),
    [
        ("v1", "Pod", WORKER["spec"]),
        ("batch/v1", "Job", {"template": WORKER}),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            {"replicatedJobs": [{"template": {"spec": {"template": pod}}} for pod in (WORKER, LAUNCHER)]},
        ),
        ("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": {"Worker": {"template": WORKER}}}),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            {"mpiReplicaSpecs": {"Launcher": {"template": LAUNCHER}, "Worker": {"template": WORKER}}},
        ),
        ("batch.volcano.sh/v1alpha1", "Job", {"tasks": [{"template": WORKER}]}),
    ],
)
def test_a_pod_like_a_job_has_its_fabric_and_none_of_its_place(api_version, kind, spec):
    api = Api(
        {"apiVersion": api_version, "kind": kind, "metadata": {"name": "llama", **WORKER["metadata"]}, "spec": spec},
        {"kind": "ResourceClaim", "metadata": {"name": "in-use"}, "spec": {"devices": {"requests": ["a nic"]}}},
        *(
            {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {"accessModes": [mode]}}
            for name, mode in (("data", "ReadWriteMany"), ("disk", "ReadWriteOnce"))
        ),
    )
    pod = agent_pod(node(devices=[H100] * 8, resources=EIGHT), api, like="train/llama")
    container, (sidecar,) = container_of(pod), pod["spec"]["initContainers"]
    assert (container["image"], container["command"][1], pod["spec"]["runtimeClassName"]) == (
        "llama:7",
        "/opt/gpuready/start.py",
        "kata",
    )
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "8", "fabric.example/lane": "8"}
    assert (SECRET in container["env"], env_of(pod)["NCCL_NET"]) == (True, "Unheard")
    assert {mount["name"]: mount.get("readOnly", False) for mount in container["volumeMounts"][1:]} == {
        "libraries": True,
        "devices": False,
        "data": True,
        "socket": False,
    }
    assert sidecar == {
        "name": "daemon",
        "image": "daemon",
        "restartPolicy": "Always",
        "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": True}],
    }
    assert {"fabric.example/lanes", "devices.gke.io/container.probe"} <= pod["metadata"]["annotations"].keys()
    assert [claim["resourceClaimTemplateName"] for claim in pod["spec"]["resourceClaims"]] == [
        "imex",
        "ddp-probe-1-claim-0",
    ]
    assert api.created[0]["spec"] == {"spec": {"devices": {"requests": ["a nic"]}}}
    assert not [
        word
        for word in ("urgent", "volcano", "research", "group-name", "in-use", "MASTER_ADDR", "curl", "train.py")
        if word in json.dumps(pod)
    ]
