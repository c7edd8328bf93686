"""AMD and NVIDIA nodes on OpenShift, where every operator comes through OLM."""

from integration.platforms import bring_up, uninstall_spares_theirs

from lab import crds
from lab.preload import SLOW_START
from lab.shell import until

LAB = "--nodes 2 --gpus mixed --openshift"


def installed(lab):
    return lab.names("clusterserviceversions", "-A")


def test_a_missing_catalog_and_olms_own_reason_are_named(lab):
    before = lab.written()
    lab.converge(gpuready_catalog="mirror").failed("no CatalogSource openshift-marketplace/mirror")
    assert lab.written() == before
    lab.converge(nfd_version="4.1.0").failed("constraints not satisfiable", "nfd.4.1.0")


def test_site_passes_with_the_same_roles_and_approves_only_what_it_asked_for(lab):
    owners = bring_up(lab, {"amd-gfx906": ["gpu-1"], "nvidia": ["gpu-2"]})
    assert owners == dict.fromkeys(["nfd", "kmm", "amd-gpu", "nvidia-gpu", "network-operator"], "gpuready")
    assert lab.releases() == {}
    plans = lab.get("installplans", "-n", "openshift-amd-gpu")["items"]
    assert {plan["spec"]["clusterServiceVersionNames"][0]: plan["spec"]["approved"] for plan in plans} == {
        "amd-gpu-operator.v1.3.1": True,
        "amd-gpu-operator.v1.4.1": False,
    }
    assert "image" not in lab.get("nodefeaturediscovery", "nfd-instance", "-n", "openshift-nfd")["spec"]["operand"]
    assert lab.get("clusterpolicy", "gpu-cluster-policy")["spec"]["operator"]["use_ocp_driver_toolkit"]


def test_the_namespace_is_kept_from_the_platforms_prometheus_once_users_have_their_own(lab):
    def label():
        return lab.get("namespace", "nvidia-gpu-operator")["metadata"]["labels"]["openshift.io/cluster-monitoring"]

    assert label() == "true"
    crds.PROMETHEUS.install(lab.api)
    lab.kubectl("create", "namespace", "openshift-user-workload-monitoring")
    lab.apply(crds.PROMETHEUS.new("user-workload", {"namespace": "openshift-user-workload-monitoring"}, spec={}))
    lab.converge("--tags", "nvidia_gpu").passed()
    assert label() == "false"
    lab.kubectl("delete", "crd", "prometheuses.monitoring.coreos.com")


def test_an_upgrade_goes_as_far_as_asked_and_never_back(lab):
    lab.converge("--tags", "amd_gpu", amd_gpu_version="v1.4.1").passed()
    assert [name for name in installed(lab) if name.startswith("amd")] == ["amd-gpu-operator.v1.4.1"]
    lab.converge("--tags", "amd_gpu", amd_gpu_version="v1.3.1").failed("cannot go back")


def test_the_probe_gets_constraints_with_ipc_lock_only_for_its_run(lab):
    process = lab.start("playbooks/probe.yml", ddp_probe_backend="nccl", ddp_probe_nodes="gpu-2", **SLOW_START)
    (pod,) = until("the probe's pod", lambda: lab.get("pods")["items"])
    constraints = lab.get("securitycontextconstraints", pod["metadata"]["annotations"]["openshift.io/required-scc"])
    # Which cause it is depends on whether pip chose torch's CPU build or its CUDA build.
    assert [cause for __, __, cause in lab.finish(process).failed().found] in (["cpu-only-torch"], ["no-gpu-visible"])
    assert (constraints["allowedCapabilities"], constraints["allowPrivilegedContainer"]) == (["IPC_LOCK"], False)
    assert lab.names("securitycontextconstraints") == []


def test_a_rollout_names_the_first_driver_version_and_leaves_the_policy_ours(lab):
    def driver():
        return lab.get("clusterpolicy", "gpu-cluster-policy")["spec"]["driver"]

    lab.converge(nvidia_gpu_driver_enabled=True).passed()
    assert "version" not in driver()
    lab.roll(nvidia_gpu_driver_enabled=True, nvidia_gpu_driver_version="580.65.06").passed()
    assert (driver()["version"], driver()["image"]) == ("580.65.06", "driver")
    assert lab.converge(nvidia_gpu_driver_enabled=True).passed().changed == 0


def test_uninstall_removes_only_ours(lab):
    rule = {"apiVersion": "nfd.openshift.io/v1alpha1", "metadata": {"name": "theirs", "namespace": "default"}}
    uninstall_spares_theirs(lab, "openshift-amd-gpu", rule)
    assert installed(lab) == lab.names("subscriptions,operatorgroups,deviceconfigs,clusterpolicies", "-A") == []
