"""`converge`, watches, the installer and removal, on a cluster in memory."""

import pytest
from unit.builders import params
from unit.memory import MemoryClient
from unit.memory_site import MemorySite, deployment, pod

from plugins.module_utils._base.task import Error, Task
from plugins.module_utils._install.site import Site
from plugins.module_utils._install.workloads import parse_workload
from plugins.module_utils._kube import kinds
from plugins.module_utils._kube.converge import OWNER, converge
from plugins.module_utils._kube.kinds import CONFIG_MAP
from plugins.module_utils._kube.obstacles import Obstacle, settle
from plugins.module_utils._kube.watch import Watcher
from plugins.module_utils._site.components import ADDONS
from plugins.modules import nfd


def config(name="a", metadata=None, **data):
    return CONFIG_MAP.new(name, "default", metadata=metadata, data=data)


def converged(client, *objects, check=False):
    task = Task(check=check)
    converge(client, task, "us", objects, prune=[CONFIG_MAP])
    return [(change.action, change.subject.rpartition("/")[2]) for change in task.changes]


@pytest.fixture
def site(monkeypatch):
    return MemorySite(monkeypatch)


def test_converge_creates_repairs_and_prunes_only_what_is_ours():
    client = MemoryClient()
    client.add(config("theirs"))
    assert converged(client, config(x="1", y="2"), config("b")) == [("create", "a"), ("create", "b")]
    assert converged(client, config(x="1", y="2"), config("b")) == []
    client.merge(config(), {"data": {"x": "edited", "extra": "kept"}})
    count = len(client.events)
    assert converged(client, config(x="1"), check=True) == [("delete", "b"), ("update", "a")]
    assert client.writes_since(count) == []
    converged(client, config(x="1"))
    assert {item["metadata"]["name"]: item["data"] for item in client.all(CONFIG_MAP)} == {
        "theirs": {},
        "a": {"x": "1", "extra": "kept"},
    }


def test_converge_writes_nothing_if_one_object_is_someone_elses_and_skips_what_flux_tracks():
    client = MemoryClient()
    client.add(config("b"), config("c", {"labels": {OWNER: "us", "kustomize.toolkit.fluxcd.io/name": "x"}}))
    with pytest.raises(Error, match="default/b exists and is someone else's"):
        converged(client, config(), config("b"))
    assert converged(client, config("c", x="1")) == converged(client) == []
    assert client.writes_since(2) == []


def test_a_watch_follows_changes_and_lists_again_when_it_has_expired():
    client = MemoryClient()
    client.add(config("a"))
    for expired in (False, True):
        with Watcher(client) as watcher:
            view = watcher.view(CONFIG_MAP, lambda item: item["metadata"]["name"])
            (old,) = view
            client.add(config(old * 2))
            client.delete(config(old))
            client.oldest = len(client.events) if expired else 0
            assert watcher.until(lambda: list(view) == [old * 2], 20)  # noqa: B023


def test_a_wait_after_a_change_sees_a_rollout_that_begins_late():
    def late_rollout(looks):
        return lambda watcher: [Obstacle("n", "no-pod", "", patience=0)] if next(looks) else []

    with Watcher(MemoryClient()) as watcher:
        assert settle(watcher, Task(), late_rollout(iter(range(99))), 60) == []
        assert [
            item.cause for item in settle(watcher, Task(), late_rollout(iter(range(99))), 60, after_change=True)
        ] == ["no-pod"]


def test_a_run_that_changes_nothing_starts_no_helm_and_reads_each_node_feature_once(site):
    site.converge({})
    assert [name for __, name in site.helm.calls] == [
        "node-feature-discovery",
        "amd-gpu-operator",
        "gpu-operator",
        "network-operator",
    ]
    site.helm.calls.clear()
    site.client.reads.clear()
    assert (site.converge({}), site.helm.calls) == ([], [])
    assert site.client.reads.count("NodeFeature nfd/amd-a") == 1


def test_a_version_moves_only_with_its_variable_and_a_namespace_never(site):
    site.converge({"nfd_version": "0.18.3"})
    assert site.converge({}) == []
    (change,) = site.converge({"nfd_version": "v0.19.0"})
    assert (change.before["version"], change.after["version"]) == ("0.18.3", "0.19.0")
    with pytest.raises(Error, match="cannot move to elsewhere"):
        site.converge({"nfd_namespace": "elsewhere"})


def test_someone_elses_addon_is_neither_installed_nor_removed(site):
    site.client.add(deployment("theirs", "platform", "registry.example/node-feature-discovery:v0.17.0"))
    site.converge({"nfd_version": "0.19.0"})
    site.uninstall()
    assert "node-feature-discovery" not in [name for __, name in site.helm.calls]
    assert any("nfd in platform is someone else's" in warning for warning in site.warnings)


def test_uninstall_removes_objects_before_their_operators_and_leaves_nothing_of_ours(site):
    site.converge(
        {"gpuready_pull_secrets": "default/registry", "nvidia_gpu_pools": [{"name": "all", "time_slices": 2}]}
    )
    count = len(site.client.events)
    assert site.uninstall() == {"kept": []}
    gone = [name for action, name in site.client.writes_since(count) if action == "DELETED"]
    assert gone.index("DeviceConfig kube-amd-gpu/gpus") < gone.index(
        "Secret kube-amd-gpu/sh.helm.release.v1.amd-gpu-operator"
    )
    assert [name for name, item in site.client.objects.items() if "gpuready" in str(item)] == []


@pytest.mark.parametrize(
    "theirs",
    [
        kinds.NODE_FEATURE_RULE.new("theirs"),
        kinds.DEVICE_CONFIG.new("theirs", "default", spec={}),
        deployment("theirs", "default", nodeSelector={"feature.node.kubernetes.io/cpu-cpuid.AVX512F": "true"}),
    ],
    ids=lambda item: item["kind"],
)
def test_uninstall_keeps_nfd_for_whoever_depends_on_it(site, theirs):
    site.converge({})
    site.client.add(theirs)
    assert any(f"nfd stays, since someone else's {theirs['kind']}" in reason for reason in site.uninstall()["kept"])
    assert site.values("nfd") and not site.values("nvidia-gpu")


def test_uninstall_names_the_users_of_adapters_before_it_writes(site):
    site.converge({})
    site.client.add(pod("storage", "nvidia-a", ["rdma/hca"]))
    count = len(site.client.events)
    with pytest.raises(Error, match="takes adapters from train/storage"):
        site.uninstall()
    assert site.client.writes_since(count) == []


def test_the_users_own_proxy_exceptions_hold_for_helm(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "mirror.example")
    site = Site.from_params(params(nfd, http_proxy="http://proxy.example:3128", http_no_proxy=".corp.example"))
    assert {"mirror.example", ".corp.example", ".svc"} <= set(site.helm_proxy_env()["no_proxy"].split(","))
    assert site.proxy_env()["NO_PROXY"].endswith(",.corp.example")


@pytest.mark.parametrize(
    ("addon", "component"), [("nvidia-gpu", "gpu-operator"), ("prometheus", "prometheus-operator")]
)
def test_an_operator_with_a_renamed_image_is_known_by_its_charts_label(addon, component):
    spec = {"template": {"spec": {"containers": [{"image": "mirror.example/renamed:1"}]}}}
    metadata = {"labels": {"app.kubernetes.io/component": component}}
    assert parse_workload(kinds.DEPLOYMENT.new("theirs", "ops", metadata=metadata, spec=spec)).belongs_to(ADDONS[addon])
