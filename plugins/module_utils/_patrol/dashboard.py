"""One Grafana dashboard for the patrol's series and the GPUs'."""

from __future__ import annotations

import json

from .._base.task import Json
from . import series

_BY_NODE, _BY_GPU = "{{node}}", "{{node}} GPU {{gpu}}"
# Title, kind of panel, query, legend, unit.
PANELS = (
    ("Nodes", "stat", series.NODES, "{{state}}", "none"),
    ("Since the last patrol", "stat", f"time() - {series.LAST_RUN}", "", "s"),
    ("Failed nodes", "stat", f"{series.FAILED} or on () vector(0)", "{{node}} {{cause}}", "none"),
    ("Longest since proven", "bargauge", f"topk(20, time() - {series.PROVEN})", _BY_NODE, "s"),
    ("Speed in a pair", "timeseries", f"bottomk(20, {series.BUSBW})", _BY_NODE, "GBs"),
    ("Speed against each node's norm", "timeseries", f"bottomk(20, {series.SHARE})", _BY_NODE, "percentunit"),
    ("GPU use", "timeseries", "avg by (vendor) (gpuready:gpu_utilization_percent)", "{{vendor}}", "percent"),
    ("GPU memory in use", "timeseries", "sum by (vendor) (gpuready:gpu_memory_used_bytes)", "{{vendor}}", "bytes"),
    ("Hottest GPUs", "timeseries", "topk(10, gpuready:gpu_temperature_celsius)", _BY_GPU, "celsius"),
    ("GPU power", "timeseries", "sum by (vendor) (gpuready:gpu_power_watts)", "{{vendor}}", "watt"),
    ("Uncorrected errors", "timeseries", "topk(10, gpuready:gpu_uncorrected_errors)", _BY_GPU, "none"),
)
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def _panel(number: int, title: str, kind: str, query: str, legend: str, unit: str) -> Json:
    now_only = kind != "timeseries"
    return {
        "id": number + 1,
        "title": title,
        "type": kind,
        "datasource": _SOURCE,
        "gridPos": {"x": 8 * (number % 3), "y": 8 * (number // 3), "w": 8, "h": 8},
        "fieldConfig": {"defaults": {"unit": unit, "color": {"mode": "palette-classic"}}, "overrides": []},
        "targets": [{"refId": "A", "expr": query, "legendFormat": legend, "instant": now_only, "range": not now_only}],
    }


def as_text() -> str:
    dashboard = {
        "uid": "gpuready",
        "title": "GPU fleet",
        "schemaVersion": 39,
        "time": {"from": "now-14d", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]},
        "panels": [_panel(number, *row) for number, row in enumerate(PANELS)],
    }
    return json.dumps(dashboard, indent=1) + "\n"
