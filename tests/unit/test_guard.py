"""A slip destroys nothing: pairs of variable sets, on a cluster in memory with workloads running."""

import json
import random
import re

import pytest
from unit.memory_site import MemorySite, pod

from plugins.module_utils._base.data import dig
from plugins.module_utils._base.task import Error
from plugins.module_utils._kube import kinds
from plugins.module_utils._kube.converge import is_ours, labels_of
from plugins.module_utils._kube.kinds import title

A, B = ({"name": pool, "selector": {"pool": pool}} for pool in "ab")
SCALING = {"gpu_autoscale_prometheus_url": "http://prometheus"}
WORKLOAD = {"name": "inference", "namespace": "serving", "max_replicas": 3}
AMD_DRIVER = {"amd_gpu_driver_enabled": True, "amd_gpu_driver_image": "lab/amd"}
NETWORK = {"rdma_network_interfaces": ["ens1", "ens2"], "rdma_network_subnet": "192.0.2.0/24"}
# Each subject's ways of being set, and what in the cluster is there because of it. Leaving it out is one more way.
SUBJECTS = {
    r"DeviceConfig|ConfigMap kube-amd-gpu": [{"amd_gpu_pools": pools} for pools in ([], [A], [A, B])],
    "-partitions": [{"amd_gpu_partition_profiles": profiles} for profiles in ({}, {"whole": {"x": 1}})],
    "testRunner": [{"amd_gpu_test_runner_enabled": on} for on in (False, True)],
    "amd driver": [{"amd_gpu_driver_enabled": False}, *({**AMD_DRIVER, "amd_gpu_driver_version": v} for v in "67")],
    "amd spec": [{"amd_gpu_spec": spec} for spec in ({}, {"metricsExporter": {"nodePort": 32500}})],
    "amd cards": [{"amd_gpu_extra_pci_ids": ids} for ids in ([], ["7fff"])],
    "gpuready-sharing": [
        {"nvidia_gpu_pools": pools}
        for pools in ([], [{**A, "time_slices": 2}], [{**A, "time_slices": 4}, {**B, "mig_profile": "all-1g.10gb"}])
    ],
    "gpuready-counters": [{"nvidia_gpu_counters_file": path} for path in ("none", "counters.csv")],
    "nvidia driver": [
        {"nvidia_gpu_driver_enabled": False},
        {"nvidia_gpu_driver_enabled": True},
        {"nvidia_gpu_driver_enabled": True, "nvidia_gpu_driver_version": "580.1"},
    ],
    "nvidia values": [{"nvidia_gpu_values": values} for values in ({}, {"gds": {"enabled": True}})],
    "NicClusterPolicy|Network |IPPool": [
        {"rdma_network_mode": "none"},
        {"rdma_network_mode": "shared", **NETWORK},
        {"rdma_network_mode": "host_device", **NETWORK},
        {"rdma_network_mode": "host_device", **NETWORK, "rdma_network_interfaces": ["ens1"]},
        {"rdma_network_mode": "shared", "rdma_network_interfaces": ["ens1"], "rdma_network_subnet": "none"},
    ],
    "/registry": [{"gpuready_pull_secrets": names} for names in ([], ["default/registry"])],
    "Autoscaler|gpuready-metrics/": [{**SCALING, "gpu_autoscale_workloads": items} for items in ([], [WORKLOAD])],
}


def variables_of(choice):
    return {name: value for part in choice.values() for name, value in part.items()}


def draw(seed):
    """Two sets that differ in one to three subjects."""
    dice = random.Random(seed)
    first = {subject: dice.choice([{}, *ways]) for subject, ways in SUBJECTS.items()}
    changed = dice.sample(list(SUBJECTS), dice.randint(1, 3))
    return first, {**first, **{subject: dice.choice([{}, {}, *SUBJECTS[subject]]) for subject in changed}}


def supplies(site):
    """All that workloads can use, read from the objects without the product's help."""
    client, found = site.client, set()
    for node in client.all(kinds.NODE):
        name, labels = node["metadata"]["name"], labels_of(node)
        for config in client.all(kinds.DEVICE_CONFIG):
            if name.startswith("amd") and config["spec"]["selector"].get("pool", labels["pool"]) == labels["pool"]:
                found.add((name, title(config), dig(config, "spec", "driver", "version")))
        if name.startswith("nvidia"):
            driver = site.values("nvidia-gpu")["driver"]
            sharing = [labels.get(f"nvidia.com/{key}") for key in ("mig.config", "device-plugin.config")]
            found.add((name, driver["enabled"], driver.get("version"), *sharing))
    for policy in client.all(kinds.NIC_POLICY):
        for plugin in {"sriovDevicePlugin", "rdmaSharedDevicePlugin"} & policy["spec"].keys():
            found |= {
                (plugin, name)
                for name in re.findall(r"ens\d", policy["spec"][plugin]["config"]) or ["ens1", "ens2", "ens3"]
            }
    for kind in (kinds.HOST_DEVICE_NETWORK, kinds.MACVLAN_NETWORK, kinds.IP_POOL):
        found |= {title(item) for item in client.all(kind)}
    found |= {
        title(item) for item in client.all(kinds.SECRET) if "/registry" in title(item) or "adapter" in title(item)
    }
    return found


def start_workloads(site):
    client = site.client
    networks = [
        item["metadata"]["name"]
        for kind in (kinds.HOST_DEVICE_NETWORK, kinds.MACVLAN_NETWORK)
        for item in client.all(kind)
    ]
    attached = {"annotations": {"k8s.v1.cni.cncf.io/networks": ",".join(f"default/{name}" for name in networks)}}
    for node in client.all(kinds.NODE):
        name = node["metadata"]["name"]
        client.add(pod(f"gpus-{name}", name, [f"{name.partition('-')[0]}.com/gpu"]))
    client.add(pod("adapters", "nvidia-a", ["rdma/hca"]), pod("networks", "nvidia-a", metadata=attached))
    for secret in filter(is_ours, client.all(kinds.SECRET)):
        client.add(
            pod("pulling", "amd-a", namespace=secret["metadata"]["namespace"], imagePullSecrets=[{"name": "registry"}])
        )
    metrics = [{"type": "Pods", "pods": {"metric": {"name": "gpu_utilization"}}}]
    client.add(kinds.HPA.new("theirs", "train", spec={"scaleTargetRef": {"name": "other"}, "metrics": metrics}))


def refusal(site, variables, check=False):
    count = len(site.client.events)
    try:
        site.converge(variables, check)
    except Error as error:
        assert site.client.writes_since(count) == []
        return str(error)
    return None


@pytest.mark.parametrize("seed", range(150))
def test_from_one_set_to_another_nothing_is_lost_or_nothing_is_written(monkeypatch, seed):
    first, second = draw(seed)
    site = MemorySite(monkeypatch)
    site.converge(variables_of(first))
    start_workloads(site)
    before, count = supplies(site), len(site.client.events)
    planned = refusal(site, variables_of(second), check=True)
    assert refusal(site, variables_of(second)) == planned
    if planned:
        assert planned.startswith("Refused") and first != second
        return
    assert before <= supplies(site)
    named = [subject for subject in SUBJECTS if second[subject] and second[subject] != first[subject]]
    for action, name in site.client.writes_since(count):
        assert action != "DELETED" or any(re.search(subject, name) for subject in named), name
    assert site.converge(variables_of(second)) == []


WAYS = [way for ways in SUBJECTS.values() for way in ways[1:]]


def advice(message, which):
    pattern = {"keep": r"To keep that, set (\w+): (.*) - to remove", "remove": r"to remove it, set (\w+): (.*)"}[which]
    given = dict(re.findall(pattern, message))
    return {name: json.loads(text) if re.match(r"[\[{]|true|false", text) else text for name, text in given.items()}


@pytest.mark.parametrize("variables", WAYS, ids=lambda way: json.dumps(way)[:70])
def test_leaving_a_variable_out_is_refused_and_both_values_in_the_message_work(monkeypatch, variables):
    site = MemorySite(monkeypatch)
    site.converge(variables)
    before = supplies(site)
    message = refusal(site, {"gpuready_allow_disruption": True})
    assert "is not set" in message

    # These three cannot be read back from the cluster, or are no part of what would go.
    others = {k: v for k, v in variables.items() if re.search("counters|_url|amd_gpu_driver_(image|version)", k)}
    changes = site.converge({**advice(message, "keep"), **others})
    assert [change.subject for change in changes if change.action == "delete" or change.removes] == []
    assert supplies(site) == before

    assert site.converge(advice(message, "remove"))
    assert refusal(site, advice(message, "remove")) is None


@pytest.mark.parametrize(
    ("first", "second", "user"),
    [
        ({"amd_gpu_pools": [A, B]}, {"amd_gpu_pools": [A]}, "train/gpus-amd-b"),
        (
            {"nvidia_gpu_pools": [{**A, "time_slices": 4}]},
            {"nvidia_gpu_pools": []},
            "time slices. That takes GPUs from train/gpus-nvidia-a.",
        ),
        ({}, {"rdma_network_mode": "none"}, "train/adapters"),
        (NETWORK, {**NETWORK, "rdma_network_subnet": "198.51.100.0/24"}, "train/networks"),
        ({"gpuready_pull_secrets": "default/registry"}, {"gpuready_pull_secrets": []}, "Pod gpu-operator/pulling"),
        (
            {**SCALING, "gpu_autoscale_workloads": [WORKLOAD]},
            {"gpu_autoscale_workloads": []},
            "from HorizontalPodAutoscaler train/theirs.",
        ),
        ({}, {"nvidia_gpu_exporter_enabled": False}, "HorizontalPodAutoscaler train/theirs"),
    ],
)
def test_what_is_in_use_goes_only_when_that_is_allowed_and_its_users_are_named(monkeypatch, first, second, user):
    site = MemorySite(monkeypatch)
    site.converge(first)
    start_workloads(site)
    assert user in refusal(site, second)
    assert site.converge({**second, "gpuready_allow_disruption": True})


def test_a_refusal_of_the_last_role_comes_before_the_first_roles_write(monkeypatch):
    site = MemorySite(monkeypatch)
    site.converge({**SCALING, "gpu_autoscale_workloads": [WORKLOAD]})
    assert "gpu_autoscale_workloads is not set" in refusal(site, {"nfd_version": "0.18.3"})


def test_a_driver_version_stays_without_its_variable(monkeypatch):
    site = MemorySite(monkeypatch)
    site.converge({"nvidia_gpu_driver_enabled": True, "nvidia_gpu_driver_version": "580.1"})
    assert (
        site.converge({"nvidia_gpu_driver_enabled": True})
        == site.converge({"nvidia_gpu_driver_version": "580.1"})
        == []
    )
    site.converge({"nvidia_gpu_driver_enabled": True, "nvidia_gpu_driver_version": "none"})
    assert "version" not in site.values("nvidia-gpu")["driver"]
