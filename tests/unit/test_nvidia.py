"""NVIDIA's platforms, counters and RDMA, and the traps in the public reports that need no cluster."""

from functools import partial

import pytest
import yaml
from unit.builders import node, params

from lab.layout import ROOT
from plugins.module_utils._base.data import contains
from plugins.module_utils._base.task import Error, Task
from plugins.module_utils._inventory import distribution
from plugins.module_utils._nvidia import counters, dcgm_names, objects, readiness, stack, versions
from plugins.module_utils._nvidia.platforms import Found, quirks
from plugins.module_utils._probe.launch.kubernetes import rdma
from plugins.module_utils._ready.gpus import missing_gpus
from plugins.modules import amd_gpu, nfd, nvidia_gpu, rdma_network
from plugins.plugin_utils._arguments import Variables, complete

H100 = "10de:2330:0302"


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
        (
            {"kubelet": "v1.33.1-gke.1", "host_driver": True},
            {"driver": OFF, "toolkit": {"installDir": "/home/kubernetes/bin/nvidia"}},
        ),
        ({"kubelet": "v1.33.1+k0s"}, {"hostPaths": {"kubeletRootDir": "/var/lib/k0s/kubelet"}}),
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


def test_microk8s_gets_the_source_of_containerds_configuration():
    spec, __ = planned("v1.33.1", labels={"microk8s.io/cluster": "true"})
    assert {"name": "RUNTIME_CONFIG_SOURCE", "value": "file=/var/snap/microk8s/current/args/containerd.toml"} in spec[
        "toolkit"
    ]["env"]


def test_on_googles_own_system_the_advice_is_googles_driver():
    machine = node(devices=[H100], modules=(), info={"osImage": "Container-Optimized OS from Google"})
    assert "gpu-driver-version" in missing_gpus(machine).fix


@pytest.mark.parametrize(
    ("kubelet", "openshift", "pin"), [("v1.30.4", True, "v26.3.2"), ("v1.31.1", True, None), ("v1.30.4", False, None)]
)
def test_an_older_openshift_gets_the_last_operator_in_its_catalog(kubelet, openshift, pin):
    assert versions.first_operator([node(info={"kubeletVersion": kubelet})], openshift) == pin


def test_cards_before_turing_get_the_last_driver_that_drives_them_at_the_first_install_only():
    settings, nodes, warnings = nvidia_gpu.parse(params(nvidia_gpu)), [node(devices=["10de:1db5:0302"])], []
    settle = partial(stack._for_old_cards, Task(warn=warnings.append), settings, quirks("kubernetes", Found("", False)))
    assert (settle(nodes, "v26.7.0", True).driver_version, warnings) == ("580.173.02", [])
    assert settle(nodes, "v26.3.3", True) == settle([node(devices=[H100])], "v26.7.0", True) == settings
    assert (settle(nodes, "v26.7.0", False), "Set nvidia_gpu_driver_version: 580" in warnings[0]) == (settings, True)


def test_counters_that_the_exporter_takes_are_taken_and_another_releases_are_left_out():
    assert len([name for name in dcgm_names.fields("v26.7.0") if not name.startswith("DCGM_EXP_")]) == 1015
    rows, warnings = (
        ["DCGM_FI_DEV_GPU_UTIL, gauge", "DCGM_EXP_XID_ERRORS_TOTAL, counter", "DCGM_FI_DEV_GPU_UTIL, counter"],
        [],
    )
    text = counters.normalise("\n".join(rows), "f", warn=warnings.append)
    assert counters.for_release(text, "v26.7.0", False, warnings.append) == text
    assert warnings == ["Line 3 of f gives DCGM_FI_DEV_GPU_UTIL a second type. The first is kept."]
    assert counters.for_release(text, "v25.3.0", False, warnings.append) == "DCGM_FI_DEV_GPU_UTIL,gauge,\n"
    assert counters.for_release("DCGM_NEW,gauge,\n", "v27.1.0", False, warnings.append) == "DCGM_NEW,gauge,\n"
    assert ("so they are left out" in warnings[1], "passed on" in warnings[2]) == (True, True)


def test_the_shared_files_are_accepted(shared):
    def settings(module, option, name, **given):
        path = str(shared / "cases/files" / name)
        return module.parse(params(module, **complete(module, {option: path, **given}, Variables(None, {}), str)))

    for name in ("dcgm-exp-totals.csv", "dcgm-field-twice.csv", "dcgm-utf16.csv"):
        assert settings(nvidia_gpu, "counters_file", name).counters.startswith("DCGM_")
    warnings = []
    settings(amd_gpu, "exporter_config_file", "amd-operator-example-nac.json", version="v1.5.1").exporter_config(
        "v1.5.1", warnings.append
    )
    assert "PCIE_NAC_RECEIVED_COUNT" in warnings[0]
