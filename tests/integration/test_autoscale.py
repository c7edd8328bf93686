"""From the exporters through the real Prometheus to Kubernetes' own HPA controller, on each vendor's nodes."""

import contextlib
import json

import pytest

from lab.driver import running_lab
from lab.layout import LAB
from lab.shell import run, until

# Short times, so that the tests need not wait for averages.
EXAMPLE = ("-e", "@examples/autoscale.yml", "-e", "gpu_metrics_interval=1 gpu_autoscale_window=3")
API = "/apis/custom.metrics.k8s.io/v1beta1/namespaces/serving/pods/*/gpu_utilization"
WORKLOADS = [{"name": "inference", "namespace": "serving"}]


@pytest.fixture(scope="module", params=["nvidia", "amd"])
def lab(request, fork_servers):
    with running_lab("--nodes", 2, "--gpus", request.param, "--adapters", "none", "--workload") as started:
        started.use_fork_servers()
        started.vendor = request.param
        yield started


def only_on(lab, vendor):
    if lab.vendor != vendor:
        pytest.skip(f"the {vendor} lab covers this")


def replicas(lab):
    return lab.get("deployment", "inference", "-n", "serving")["spec"]["replicas"]


def broken_at(lab, hop):
    """The message, once the walk has reached that hop and stopped there."""

    def walk():
        result = lab.module("gpu_metrics_info", {"workloads": WORKLOADS})
        return result.get("broken") == hop and result["failed"] and result["msg"]

    return until(f"the chain to break at {hop}", walk, seconds=60)


def test_the_example_lists_the_workloads_pods_in_their_namespace(lab):
    assert "No monitoring was found" in lab.converge().passed().text
    lab.converge(*EXAMPLE).passed()
    items = json.loads(lab.kubectl("get", "--raw", API))["items"]
    described = [
        (item["describedObject"]["namespace"], item["describedObject"]["name"], item["value"]) for item in items
    ]
    assert described == [("serving", name, "10000m") for name in lab.names("pods", "-n", "serving")]
    assert [hop["ok"] for hop in lab.module("gpu_metrics_info")["hops"]] == [True] * 6


def test_the_hpa_follows_the_load_and_a_rerun_keeps_its_count(lab):
    run(LAB, "load", 95)
    until("more replicas", lambda: replicas(lab) == 3)
    assert lab.converge(*EXAMPLE).passed().changed == 0
    assert replicas(lab) == 3
    run(LAB, "load", 10)
    until("fewer replicas", lambda: replicas(lab) == 1)


def test_a_target_without_gpus_or_with_an_autoscaler_is_refused(lab):
    only_on(lab, "nvidia")
    other = {"name": "kube-prometheus-stack-operator", "namespace": "monitoring", "max_replicas": 2}
    assert "requests no GPU" in lab.module("gpu_autoscale", {"workloads": [other]})["msg"]
    lab.kubectl("autoscale", "deployment", "inference", "-n", "serving", "--max=1", "--name=theirs")
    assert "serving/theirs" in lab.module("gpu_autoscale", {"workloads": [{**WORKLOADS[0], "max_replicas": 2}]})["msg"]
    lab.kubectl("delete", "hpa", "theirs", "-n", "serving")


@contextlib.contextmanager
def edited(lab, kind, namespace, path, value):
    """One field of the namespace's one object of that kind, changed for a while."""
    (item,) = lab.get(kind, "-n", namespace, "-l", "gpuready.cluster/owner")["items"]
    before = item
    for key in path.split("/")[1:]:
        before = before[int(key) if key.isdigit() else key]

    def put(new):
        patch = json.dumps([{"op": "replace", "path": path, "value": new}])
        lab.kubectl("patch", kind, item["metadata"]["name"], "-n", namespace, "--type=json", "-p", patch)

    put(value)
    try:
        yield
    finally:
        put(before)


def test_the_metrics_api_is_not_taken_from_someone_elses_autoscaler(lab):
    only_on(lab, "nvidia")
    spec = {
        **lab.get("hpa", "inference-gpu", "-n", "serving")["spec"],
        "scaleTargetRef": {"kind": "Deployment", "name": "other", "apiVersion": "apps/v1"},
    }
    lab.apply(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "theirs"},
            "spec": spec,
        }
    )
    lab.converge().failed('set gpu_autoscale_workloads: [{"name": "inference", "namespace": "serving"')
    lab.converge(gpu_autoscale_workloads=[]).failed(
        "takes the metrics API from HorizontalPodAutoscaler default/theirs."
    )
    assert lab.names("hpa", "-A") == ["inference-gpu", "theirs"]
    lab.kubectl("delete", "hpa", "theirs")


def test_exporter_fields_that_would_break_the_metrics_are_refused(lab):
    only_on(lab, "amd")
    before = lab.written()
    fields = {"amd_gpu_exporter_config": {"GPUConfig": {"Fields": ["GPU_HEALTH"]}}}
    lab.converge(*EXAMPLE, **fields).failed("GPU_GFX_ACTIVITY", "HorizontalPodAutoscaler serving/inference-gpu")
    for mode in ((), ("--check",)):
        lab.converge(*EXAMPLE, *mode, gpuready_allow_disruption=True, **fields).failed("lack GPU_GFX_ACTIVITY")
    assert lab.written() == before


def test_a_break_at_each_hop_is_named(lab):
    only_on(lab, "amd")
    with edited(lab, "hpa", "serving", "/spec/metrics/0/pods/metric/name", "gpu_typo"):
        assert "no such metric for gpu_typo" in broken_at(lab, "custom-metrics-api")
    with edited(lab, "hpa", "serving", "/spec/scaleTargetRef/name", "elsewhere"):
        assert "No HPA scales" in broken_at(lab, "hpa")
    with edited(lab, "configmaps", "kube-amd-gpu", "/data/config.json", '{"GPUConfig": {"Fields": ["GPU_HEALTH"]}}'):
        assert "no series of GPU utilisation" in broken_at(lab, "exporter")
    with edited(lab, "configmaps", "kube-amd-gpu", "/data/config.json", "{}"):
        assert "POD and NAMESPACE" in broken_at(lab, "workload-labels")
    with edited(lab, "prometheusrules", "kube-amd-gpu", "/metadata/labels/release", "other"):
        assert "recording rules give nothing" in broken_at(lab, "series")
    with edited(
        lab,
        "servicemonitors",
        "kube-amd-gpu",
        "/spec/endpoints/0",
        {"port": "exporter-port", "path": "/x", "interval": "1s"},
    ):
        assert "cannot scrape" in broken_at(lab, "scrape-target")


def test_their_adapter_is_left_alone_and_its_empty_list_is_traced_to_the_labels(lab):
    """The fault that people meet: the series carry the exporter's namespace, and the adapter goes by that."""
    only_on(lab, "nvidia")
    lab.converge("--tags", "gpu_autoscale", gpu_autoscale_workloads=[]).passed()
    assert lab.names("hpa", "-A") == []
    rule = {
        "seriesQuery": "DCGM_FI_DEV_GPU_UTIL",
        "resources": {"overrides": {name: {"resource": name} for name in ("namespace", "pod")}},
        "name": {"as": "dcgm_gpu_util"},
        "metricsQuery": "avg by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})",
    }
    values = [
        "--set-json",
        f"rules.custom={json.dumps([rule])}",
        "--set",
        "prometheus.url=http://kube-prometheus-stack-prometheus.monitoring.svc",
    ]
    lab.helm_install("theirs", "prometheus-adapter", "platform", *values)
    before = lab.releases()
    play = lab.converge("--tags", "gpu_autoscale", *EXAMPLE, gpu_autoscale_wait=False).passed()
    assert "gpuready:pod_utilization_percent" in play.text
    assert lab.releases() == before
    with (
        edited(lab, "hpa", "serving", "/spec/metrics/0/pods/metric/name", "dcgm_gpu_util"),
        edited(lab, "servicemonitors", "gpu-operator", "/spec/endpoints/0/honorLabels", False),
    ):
        assert "only in exported_namespace and exported_pod. So the API has an empty list" in broken_at(
            lab, "workload-labels"
        )
        lab.kubectl("scale", "deployment", "inference", "-n", "serving", "--replicas=0")
        assert lab.module("gpu_metrics_info")["broken"] is None


def test_uninstall_takes_metrics_and_autoscaling_out_too(lab):
    only_on(lab, "amd")
    lab.play("playbooks/uninstall.yml", gpuready_allow_disruption=True).passed()
    assert (lab.releases(), lab.names("hpa,servicemonitors,prometheusrules", "-A")) == ({}, [])
    assert lab.names("deployments", "-A") == ["inference"]
