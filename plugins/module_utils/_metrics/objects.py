"""The scrapes and rules for a monitoring system, placed and labelled so that it takes them up."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.task import Error, Json
from .._inventory.distribution import PLATFORM_MONITORING
from . import rules
from .exporters import Exporter
from .monitoring import Intake, Monitoring

Namespaces = Mapping[str, Mapping[str, str]]


def _placed(
    monitoring: Monitoring, intake: Intake, exporter: Exporter, namespaces: Namespaces, spec: Json, **labels: str
) -> Json:
    place = intake.place([exporter.namespace, intake.home], namespaces)
    if not place or (monitoring.confined and place[0] != exporter.namespace):
        if namespaces.get(exporter.namespace, {}).get(PLATFORM_MONITORING) == "true":
            raise Error(
                f"Namespace {exporter.namespace} has the label {PLATFORM_MONITORING}=true, so {monitoring.name} passes "
                "it over. Set that label to false, which takes its series from the platform's dashboards, or set "
                "gpu_metrics_enabled: false."
            )
        raise Error(
            f"{monitoring.name} would take up no {intake.kind.name} for the exporter in {exporter.namespace}. "
            "Widen its selectors, or name another server in gpuready_monitoring."
        )
    name = f"gpuready-{exporter.vendor}-{exporter.port}-{exporter.namespace}"
    return intake.kind.new(name, place[0], metadata={"labels": {**labels, **place[1]}}, spec=spec)


def build(
    monitoring: Monitoring, exporter: Exporter, namespaces: Namespaces, interval: int, alerts: bool
) -> list[Json]:
    scrape = {
        "namespaceSelector": {"matchNames": [exporter.namespace]},
        "selector": {"matchExpressions": [{"key": exporter.label, "operator": "In", "values": list(exporter.values)}]},
        # Without honorLabels, the workload's namespace and pod give way to the exporter's.
        "endpoints": [{"port": exporter.port, "interval": f"{interval}s", "honorLabels": True}],
    }
    built = [_placed(monitoring, monitoring.scrapes, exporter, namespaces, scrape)]
    if monitoring.rules:
        spec = {"groups": rules.groups(exporter.vendor, exporter.namespace, interval, alerts)}
        # On OpenShift this has Prometheus itself evaluate them, where we can ask for the result.
        scope = {"openshift.io/prometheus-rule-evaluation-scope": "leaf-prometheus"}
        built.append(_placed(monitoring, monitoring.rules, exporter, namespaces, spec, **scope))
    return built
