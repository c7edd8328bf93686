"""Prometheus, and the adapter that serves its series to HPAs."""

from __future__ import annotations

from .._install.addons import Addon, objects_of
from .._kube import kinds

_COMMUNITY = "https://prometheus-community.github.io/helm-charts"
PROMETHEUS_STACK = Addon(
    name="prometheus",
    title="kube-prometheus-stack",
    repository=_COMMUNITY,
    chart="kube-prometheus-stack",
    pin="88.5.3",
    namespace="monitoring",
    release="kube-prometheus-stack",
    kinds=(kinds.SERVICE_MONITOR, kinds.PROMETHEUS_RULE),
    image=r"prometheus-operator",
    labels={"app.kubernetes.io/component": "prometheus-operator"},
    needs=(),
    objects=(),
    dependants=objects_of(
        kinds.PROMETHEUS, kinds.ALERTMANAGER, kinds.SERVICE_MONITOR, kinds.POD_MONITOR, kinds.PROMETHEUS_RULE
    ),
    images={"global.imageRegistry": "quay.io"},
    pull_secrets={"global.imagePullSecrets": "references"},
)
# Someone else's adapter may serve only other APIs, so this finds ours alone. The APIService tells who serves metrics.
ADAPTER = Addon(
    name="metrics-adapter",
    title="prometheus-adapter",
    repository=_COMMUNITY,
    chart="prometheus-adapter",
    pin="5.3.0",
    namespace="gpuready-metrics",
    release="gpuready-prometheus-adapter",
    kinds=(),
    needs=(),
    objects=(kinds.CLUSTER_ROLE_BINDING,),
    dependants=objects_of(),
    image=r"(?!)",
    labels={"app.kubernetes.io/instance": "gpuready-prometheus-adapter"},
    privileged=False,
    images={"image.repository": "registry.k8s.io/prometheus-adapter/prometheus-adapter"},
    pull_secrets={"image.pullSecrets": "names"},
)
