"""The rules under promtool, and where scrapes are placed."""

import json
import subprocess

import pytest
from unit.builders import params

from lab.layout import environment
from plugins.module_utils._base.task import Error
from plugins.module_utils._metrics import monitoring, objects, rules
from plugins.module_utils._metrics.exporters import Exporter
from plugins.modules import gpu_autoscale

NAMESPACES = {"amd": "kube-amd-gpu", "nvidia": "gpu-operator"}
EXPORTERS = {"amd": "gpus-metrics-exporter-x7k2q", "nvidia": "nvidia-dcgm-exporter-x7k2q"}


def series(name, labels):
    return name + "{" + ", ".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def scraped(vendor, name, value, pod=None, honor=True, **own):
    """A series as Prometheus stores it."""
    target = {"namespace": NAMESPACES[vendor], "pod": EXPORTERS[vendor], "instance": "192.0.2.1:5000"}
    workload = {"namespace": "serving", "pod": pod} if pod else {}
    labels = {**target, **{key if honor else f"exported_{key}": text for key, text in workload.items()}, **own}
    return {"series": series(name, labels), "values": f"{value}+0x30"}


def expect(expression, *samples):
    wanted = [{"labels": series("", labels), "value": value} for labels, value in samples]
    return {"expr": f"{expression} + 0", "eval_time": "2m", "exp_samples": wanted}


def of_pod(vendor, pod):
    return {"vendor": vendor, "namespace": "serving", "pod": pod, "workload_namespace": "serving", "workload_pod": pod}


def of_gpu(vendor, gpu):
    return {"vendor": vendor, "node": "gpu-1", "gpu": gpu}


def promtool(tmp_path, inputs, **checks):
    groups = [group for vendor, namespace in NAMESPACES.items() for group in rules.groups(vendor, namespace, 60, True)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": groups}))
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": ["rules.yml"], "tests": [{"input_series": inputs, "interval": "1m", **checks}]})
    )
    for words in (["check", "rules", "--lint-fatal", "rules.yml"], ["test", "rules", "test.yml"]):
        done = subprocess.run(
            ["promtool", *words], cwd=tmp_path, env=environment(), capture_output=True, check=False, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("honor", [True, False])
@pytest.mark.parametrize(
    ("vendor", "prefix", "host"),
    [
        ("amd", "", "hostname"),
        ("amd", "amd_", "hostname"),
        ("amd", "Site7", "hostname"),
        ("nvidia", "", "hostname"),
        ("nvidia", "", "Hostname"),
    ],
)
def test_a_pod_with_two_gpus_beside_an_idle_one(tmp_path, vendor, prefix, host, honor):
    names = {
        "amd": [
            f"{prefix}gpu_{name}"
            for name in ("gfx_activity", "used_vram", "junction_temperature", "package_power", "ecc_uncorrect_total")
        ],
        "nvidia": [
            f"DCGM_FI_DEV_{name}"
            for name in ("GPU_UTIL", "FB_USED", "GPU_TEMP", "POWER_USAGE", "UNCORRECTABLE_REMAPPED_ROWS")
        ],
    }[vendor]
    gpus = [("train-0", (80, 1, 70, 300, 0)), ("train-0", (40, 2, 60, 200, 1)), (None, (0, 0, 30, 50, 0))]
    inputs = [
        scraped(vendor, name, value, pod, honor, **{host: "gpu-1", rules.VENDORS[vendor].gpu: index})
        for index, (pod, values) in enumerate(gpus)
        for name, value in zip(names, values, strict=True)
    ]
    totals = dict(zip(rules.METRICS, (60, 3 << 20, 70, 500, 1), strict=True))
    checks = [expect(f"gpuready:pod_{metric}", (of_pod(vendor, "train-0"), value)) for metric, value in totals.items()]
    checks.append(
        expect("gpuready:gpu_utilization_percent", *((of_gpu(vendor, n), gpu[1][0]) for n, gpu in enumerate(gpus)))
    )
    promtool(tmp_path, inputs, promql_expr_test=checks)


def test_mig_devices_of_one_gpu_in_two_pods_scraped_twice(tmp_path):
    readings = {
        "DCGM_FI_DEV_GPU_UTIL": (0, 0),
        "DCGM_FI_PROF_GR_ENGINE_ACTIVE": (0.75, 0.25),
        "DCGM_FI_DEV_POWER_USAGE": (400, 400),
        "DCGM_FI_DEV_FB_USED": (1, 1),
    }
    inputs = [
        scraped("nvidia", name, value, pod, honor, hostname="gpu-1", gpu=0, GPU_I_ID=part, job=honor)
        for name, values in readings.items()
        for part, pod, value in zip((3, 4), ("a", "b"), values, strict=True)
        for honor in (True, False)
    ]
    gpu = of_gpu("nvidia", 0)
    checks = [
        expect("gpuready:pod_utilization_percent", (of_pod("nvidia", "a"), 75), (of_pod("nvidia", "b"), 25)),
        expect("gpuready:gpu_utilization_percent", (gpu, 50)),
        expect("gpuready:gpu_power_watts", (gpu, 400)),
        expect("gpuready:gpu_memory_used_bytes", (gpu, 2 << 20)),
    ]
    promtool(tmp_path, inputs, promql_expr_test=checks)


@pytest.mark.parametrize(
    ("vendor", "name", "value", "alert"),
    [
        ("amd", "amd_gpu_health", 1, None),
        ("amd", "amd_gpu_health", 0, "GpuUnhealthy"),
        ("amd", "amd_gpu_ecc_uncorrect_total", 2, "GpuUncorrectedErrors"),
        ("amd", "amd_gpu_junction_temperature", 105, "GpuOverheating"),
        ("nvidia", "DCGM_FI_DEV_XID_ERRORS", 79, "GpuXid"),
        ("nvidia", "DCGM_FI_DEV_XID_ERRORS", 13, None),
        ("nvidia", "DCGM_FI_DEV_ROW_REMAP_FAILURE", 1, "GpuUnhealthy"),
        ("nvidia", "up", 1, "GpuExporterSilent"),
    ],
)
def test_alerts(tmp_path, vendor, name, value, alert):
    where = {"hostname": "gpu-1", "gpu": 0, "gpu_id": 0}
    working = {"amd": "amd_gpu_gfx_activity", "nvidia": "DCGM_FI_DEV_GPU_UTIL"}
    inputs = [scraped(each, metric, 1, **where) for each in working for metric in ("up", working[each])]
    inputs.append(scraped(vendor, name, value, **where, **({"instance": "192.0.2.2:9400"} if name == "up" else {})))
    firing = expect('count by (alertname) (ALERTS{alertstate="firing"})', *[({"alertname": alert}, 1)] * bool(alert))
    promtool(tmp_path, inputs, promql_expr_test=[{**firing, "eval_time": "20m"}])


EXPORTER = Exporter("amd", "kube-amd-gpu", "app.kubernetes.io/service", ("gpus-metrics-exporter",), "exporter-port", ())
CLUSTER = {"kube-amd-gpu": {}, "monitoring": {}, "team": {"watched": "yes"}}


def server(kind, **spec):
    return {"kind": kind, "metadata": {"name": "main", "namespace": "monitoring"}, "spec": spec}


def prometheus(selector, namespaces, **more):
    selectors = {
        f"{what}{key}": value
        for what in ("serviceMonitor", "rule")
        for key, value in (("Selector", selector), ("NamespaceSelector", namespaces))
    }
    return monitoring.from_prometheus(server("Prometheus", **selectors, **more))


def victoria(**spec):
    return monitoring.from_victoria(
        server("VMAgent", **spec), server("VMAlert", selectAllByDefault=True), server("VMSingle")
    )


@pytest.mark.parametrize(
    ("found", "kind", "namespace", "labels"),
    [
        (prometheus({"matchLabels": {"release": "x"}}, {}), "ServiceMonitor", "kube-amd-gpu", {"release": "x"}),
        (
            prometheus({"matchExpressions": [{"key": "k", "operator": "In", "values": ["v"]}]}, None),
            "ServiceMonitor",
            "monitoring",
            {"k": "v"},
        ),
        (prometheus({}, {"matchLabels": {"watched": "yes"}}), "ServiceMonitor", "team", {}),
        (prometheus({}, {}, enforcedNamespaceLabel="namespace"), "ServiceMonitor", "kube-amd-gpu", {}),
        (victoria(selectAllByDefault=True), "VMServiceScrape", "kube-amd-gpu", {}),
        (victoria(serviceScrapeSelector={"matchLabels": {"a": "b"}}), "VMServiceScrape", "monitoring", {"a": "b"}),
    ],
)
def test_a_scrape_goes_where_the_server_will_take_it_up(found, kind, namespace, labels):
    scrape, __ = objects.build(found, EXPORTER, CLUSTER, 30, True)
    assert (scrape["kind"], scrape["metadata"]["namespace"], scrape["metadata"]["labels"]) == (kind, namespace, labels)


@pytest.mark.parametrize(
    "found", [prometheus(None, {}), prometheus({}, None, ignoreNamespaceSelectors=True), victoria()]
)
def test_a_server_that_would_take_up_nothing_is_named(found):
    with pytest.raises(Error, match="would take up no"):
        objects.build(found, EXPORTER, CLUSTER, 30, True)


@pytest.mark.parametrize(
    "change", [{"target": "0.6"}, {"target": "lots"}, {"min_replicas": 0}, {"name": 'a"} or vector(1)'}]
)
def test_bad_workloads_are_refused(change):
    with pytest.raises(Error):
        gpu_autoscale.parse(params(gpu_autoscale, workloads=[{"name": "a", "max_replicas": 2, **change}]))
