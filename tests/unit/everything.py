"""Every chart value and object that we can build, with every option on."""

from unit.builders import params

from plugins.module_utils._amd import objects as amd
from plugins.module_utils._amd import versions
from plugins.module_utils._base.data import merged
from plugins.module_utils._kube.kinds import NODE_FEATURE_RULE, OPENSHIFT_NODE_FEATURE_RULE
from plugins.module_utils._metrics import adapter, monitoring
from plugins.module_utils._metrics import objects as metrics
from plugins.module_utils._metrics.exporters import Exporter
from plugins.module_utils._nfd import install as nfd
from plugins.module_utils._nvidia import objects as nvidia
from plugins.module_utils._nvidia.platforms import PLATFORMS, Found, quirks
from plugins.module_utils._rdma import objects as rdma
from plugins.module_utils._site.components import ADDONS
from plugins.modules import amd_gpu, nvidia_gpu, rdma_network

SITE = {"image_registry": "mirror.example", "pull_secrets": "registry", "http_proxy": "http://proxy.example:3128"}
AMD = amd_gpu.parse(
    params(
        amd_gpu,
        pools=[{"name": "all"}],
        driver_enabled=True,
        driver_version="6.4",
        driver_image="mirror.example/amdgpu",
        test_runner_enabled=True,
        partition_profiles={"whole": {}},
        **SITE,
    )
)
NVIDIA = nvidia_gpu.parse(
    params(
        nvidia_gpu,
        pools=[{"name": "all", "time_slices": 2, "mig_profile": "all-balanced"}],
        driver_version="580.65.06",
        counters_file="f",
        files={"f": "DCGM_FI_DEV_GPU_UTIL, gauge, Busy"},
        **SITE,
    )
)
RDMA = rdma_network.parse(
    params(rdma_network, interfaces="a,b", subnet="192.0.2.0/24", mtu=9000, driver_enabled=True, **SITE)
)


def nvidia_plans():
    return [nvidia.plan(NVIDIA, quirks(row.distribution, Found(row.os_image, True)), "default") for row in PLATFORMS]


def chart_values():
    """The file of upstream's values, and ours."""
    ours = [
        ("node-feature-discovery-0.19.0", ADDONS["nfd"], nfd.VALUES),
        ("cert-manager-v1.21.1", ADDONS["cert-manager"], {"crds": {"enabled": True}}),
        *(
            (f"amd-gpu-operator-{v}", ADDONS["amd-gpu"], amd.chart_values(v, AMD, True, True))
            for v in ("v1.3.0", "v1.5.1")
        ),
        *(
            ("nvidia-gpu-operator-v26.7.0", ADDONS["nvidia-gpu"], merged(nvidia.CHART_VALUES, spec))
            for spec, __ in nvidia_plans()
        ),
        ("network-operator-26.4.1", ADDONS["network-operator"], rdma.chart_values("k3s")),
        ("aws-efa-k8s-device-plugin-v0.5.30", ADDONS["efa"], {"tolerations": RDMA.tolerations}),
        ("kube-prometheus-stack-88.5.3", ADDONS["prometheus"], {}),
        (
            "prometheus-adapter-5.3.0",
            ADDONS["metrics-adapter"],
            adapter.values("https://thanos:9091", 120, openshift=True),
        ),
    ]
    return [(name, merged(AMD.site.images.values(component, "v1"), values)) for name, component, values in ours]


def amd_objects(version):
    return amd.pool_objects(AMD, AMD.pools[0], "default", versions.pins(version, [], None, None, None), openshift=False)


def objects():
    yield from amd_objects("v1.5.1")
    yield from (amd.feature_rule(AMD, kind, "default") for kind in (NODE_FEATURE_RULE, OPENSHIFT_NODE_FEATURE_RULE))
    yield nfd.instance("default", {})
    server = {
        "kind": "Server",
        "metadata": {"name": "a", "namespace": "default"},
        "spec": {"serviceMonitorSelector": {}, "ruleSelector": {}, "selectAllByDefault": True},
    }
    for found in (monitoring.from_prometheus(server), monitoring.from_victoria(server, None, None)):
        yield from metrics.build(found, Exporter("nvidia", "default", "app", ("a",), "b", ()), {}, 30, alerts=True)
    for spec, needed in nvidia_plans():
        yield from (nvidia.cluster_policy({}, spec, NVIDIA), *needed)
    for mode in ("shared", "host_device"):
        for openshift in (False, True):
            yield rdma.policy(RDMA, mode, "v26.4.1", openshift, multus=True, driver=None)
            yield from rdma.networks(RDMA, mode, "default", 4, openshift)
