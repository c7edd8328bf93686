"""prometheus-adapter's rules and values, and the HPAs."""

from __future__ import annotations

from urllib.parse import urlsplit

from .._base.data import compact, merged
from .._base.task import Json
from .._kube.converge import our_spec
from .._kube.kinds import CLUSTER_ROLE_BINDING, HPA
from .workloads import Scaling, Workload

API = "/apis/custom.metrics.k8s.io/v1beta1"
API_SERVICE = "v1beta1.custom.metrics.k8s.io"
# A name in the custom metrics API, and the recorded series behind it.
METRICS = {
    "gpu_utilization": "gpuready:pod_utilization_percent",
    "gpu_memory_used_bytes": "gpuready:pod_memory_used_bytes",
    "gpu_power_watts": "gpuready:pod_power_watts",
}
_ACCOUNT_FILES = "/var/run/secrets/kubernetes.io/serviceaccount"


def rule(metric: str, window: int) -> Json:
    # OpenShift overwrites `namespace` with the rule's own, so the labels that nothing else touches are used.
    return {
        "seriesQuery": f'{METRICS[metric]}{{workload_pod!=""}}',
        "resources": {
            "overrides": {"workload_namespace": {"resource": "namespace"}, "workload_pod": {"resource": "pod"}}
        },
        "name": {"matches": "^.*$", "as": metric},
        "metricsQuery": f"avg by (<<.GroupBy>>) (avg_over_time(<<.Series>>{{<<.LabelMatchers>>}}[{window}s]))",
    }


def values(url: str, window: int, openshift: bool) -> Json:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    chosen = {
        # The chart appends the port and the path itself.
        "prometheus": {
            "url": f"{parts.scheme}://{parts.netloc.removesuffix(f':{port}')}",
            "port": port,
            "path": parts.path,
        },
        # Its default rules add up all GPUs under the exporter's pod. External rules would collide with KEDA's API.
        "rules": {"default": False, "custom": [rule(metric, window) for metric in METRICS]},
    }
    on_openshift = {
        "extraArguments": [
            f"--prometheus-token-file={_ACCOUNT_FILES}/token",
            f"--prometheus-ca-file={_ACCOUNT_FILES}/service-ca.crt",
        ],
        # OpenShift chooses the user and the group.
        "securityContext": {"runAsUser": None},
        "podSecurityContext": {"fsGroup": None},
    }
    return merged(chosen, on_openshift if openshift else {})


def openshift_access(account: str, namespace: str) -> Json:
    return CLUSTER_ROLE_BINDING.new(
        f"{account}-monitoring-view",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-monitoring-view"},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    )


def autoscaler(workload: Workload, scaling: Scaling) -> Json:
    target = {"type": "AverageValue", "averageValue": scaling.target}
    spec = {
        "scaleTargetRef": {"apiVersion": workload.kind.api_version, "kind": workload.kind.name, "name": workload.name},
        "minReplicas": scaling.min_replicas,
        "maxReplicas": scaling.max_replicas,
        "metrics": [{"type": "Pods", "pods": {"metric": {"name": scaling.metric}, "target": target}}],
        "behavior": scaling.behavior,
    }
    suffix = "" if workload.kind.name == "Deployment" else f"-{workload.kind.name.lower()}"
    return HPA.new(f"{workload.name}-gpu{suffix}", workload.namespace, spec=compact(spec))


def as_variable(item: Json) -> Json:
    """The entry of gpu_autoscale_workloads that gives this HPA."""
    spec, metric = our_spec(item), item["spec"]["metrics"][0]["pods"]
    return compact(
        {
            "name": item["spec"]["scaleTargetRef"]["name"],
            "namespace": item["metadata"]["namespace"],
            "kind": item["spec"]["scaleTargetRef"]["kind"],
            "min_replicas": item["spec"]["minReplicas"],
            "max_replicas": item["spec"]["maxReplicas"],
            "metric": metric["metric"]["name"],
            "target": metric["target"]["averageValue"],
            "behavior": spec.get("behavior"),
        }
    )
