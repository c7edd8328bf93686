"""One set of series for both vendors, and the alerts on them."""

from __future__ import annotations

import json
from typing import NamedTuple

from .._base.task import Json

_MEBIBYTE = 1 << 20
# Whatever prefix AMD's exporter was given. A colon is left out, so our own series never match.
_PREFIX = "[a-zA-Z0-9_]*"
_WORKLOAD = "workload_namespace, workload_pod"


class Vendor(NamedTuple):
    gpu: str
    partition: str
    # The names of its exporter's pods.
    pods: str
    hottest: int
    # The names of its utilisation series, which every working exporter has.
    utilization: str


VENDORS = {
    "amd": Vendor("gpu_id", "gpu_partition_id", ".*metrics-exporter-.*", 100, f"{_PREFIX}gpu_gfx_activity"),
    "nvidia": Vendor(
        "gpu",
        "GPU_I_ID",
        ".*dcgm-exporter-.*",
        87,
        "DCGM_FI_DEV_GPU_UTIL|DCGM_FI_PROF_GR_ENGINE_ACTIVE|dcgm_gpu_utilization",
    ),
}


def _amd(names: str) -> str:
    return f'{{__name__=~"{_PREFIX}gpu_({names})", gpu_id!=""}}'


class Metric(NamedTuple):
    # For each vendor, selectors with a factor; the first that has a series for a device counts.
    sources: dict[str, list[tuple[str, int]]]
    # How a GPU's partitions combine, and how a pod's GPUs do. Partitions repeat their GPU's power and errors.
    per_gpu: str
    per_pod: str


METRICS = {
    "utilization_percent": Metric(
        {
            "amd": [(_amd("gfx_activity"), 1)],
            # Under MIG, GPU_UTIL is absent or stays at 0.
            "nvidia": [('DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}', 1), ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 100)],
        },
        "avg",
        "avg",
    ),
    "memory_used_bytes": Metric(
        {"amd": [(_amd("used_vram"), _MEBIBYTE)], "nvidia": [("DCGM_FI_DEV_FB_USED", _MEBIBYTE)]}, "sum", "sum"
    ),
    "temperature_celsius": Metric(
        {"amd": [(_amd("junction_temperature|edge_temperature"), 1)], "nvidia": [("DCGM_FI_DEV_GPU_TEMP", 1)]},
        "max",
        "max",
    ),
    "power_watts": Metric(
        {
            "amd": [(_amd("power_usage|package_power|average_package_power"), 1)],
            "nvidia": [("DCGM_FI_DEV_POWER_USAGE", 1)],
        },
        "max",
        "sum",
    ),
    "uncorrected_errors": Metric(
        {
            "amd": [(_amd("ecc_uncorrect_total"), 1)],
            "nvidia": [("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", 1), ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", 1)],
        },
        "max",
        "sum",
    ),
}
# The XIDs that mean hardware, rather than a program's mistake.
_HARDWARE_XIDS = (48, 62, 64, 74, 79, 95, 119, 120, 140)


def text(value: str) -> str:
    """A string literal in PromQL."""
    return json.dumps(value)


def _copy(series: str, target: str, source: str, pattern: str = "(.+)", value: str = "$1") -> str:
    return f"label_replace({series}, {text(target)}, {text(value)}, {text(source)}, {text(pattern)})"


def _placed(series: str, vendor: Vendor) -> str:
    # dcgm-exporter renamed Hostname to hostname.
    for target, source in (
        ("node", "Hostname"),
        ("node", "hostname"),
        ("gpu", vendor.gpu),
        ("partition", vendor.partition),
    ):
        series = series if target == source else _copy(series, target, source)
    return series


def _attributed(series: str, vendor: Vendor, namespace: str) -> str:
    """Add the workload's namespace and pod, or neither for an idle GPU.

    Without honorLabels, `pod` is the exporter's and `exported_pod` the workload's. With it, `pod` is the workload's,
    but an idle GPU has none and gets the exporter's.
    """
    series = f'label_join({series}, "held_by", "/", "namespace", "pod")'
    series = _copy(series, "held_by", "held_by", f"{namespace}/{vendor.pods}", "")
    series = f'label_join({series}, "exported", "/", "exported_namespace", "exported_pod")'
    series = _copy(series, "held_by", "exported", "(.+/.+)")
    return _copy(_copy(series, "workload_namespace", "held_by", "(.+)/.+"), "workload_pod", "held_by", ".+/(.+)")


def _records(name: str, namespace: str) -> list[Json]:
    vendor, rules = VENDORS[name], []
    for metric, (sources, per_gpu, per_pod) in METRICS.items():
        # `max` also merges the copies that a second monitor scrapes.
        options = [
            f"max by (node, gpu, partition, {_WORKLOAD}) "
            f"({_attributed(_placed(series, vendor), vendor, namespace)}) * {factor}"
            for series, factor in sources[name]
        ]
        device = f"gpuready:device_{metric}{{vendor={text(name)}}}"
        held = f'gpuready:device_{metric}{{vendor={text(name)}, workload_pod!=""}}'
        pod = f"{per_pod} by ({_WORKLOAD}) ({per_gpu} by (node, gpu, {_WORKLOAD}) ({held}))"
        expressions = {
            "device": " or ".join(options),
            "gpu": f"{per_gpu} by (node, gpu) (max by (node, gpu, partition) ({device}))",
            "pod": _copy(_copy(pod, "namespace", "workload_namespace"), "pod", "workload_pod"),
        }
        rules += [
            {"record": f"gpuready:{level}_{metric}", "expr": expr, "labels": {"vendor": name}}
            for level, expr in expressions.items()
        ]
    return rules


def _alerts(name: str, namespace: str) -> list[Json]:
    vendor, own = VENDORS[name], f"{{vendor={text(name)}}}"

    def by_gpu(series: str, combine: str = "max") -> str:
        return f"{combine} by (node, gpu) ({_placed(series, vendor)})"

    up = f"up{{namespace={text(namespace)}, pod=~{text(vendor.pods)}}}"
    unhealthy = (
        f"{by_gpu(_amd('health'), 'min')} == 0" if name == "amd" else f"{by_gpu('DCGM_FI_DEV_ROW_REMAP_FAILURE')} > 0"
    )
    gpu = "GPU {{ $labels.gpu }} of {{ $labels.node }}"
    alerts = [
        (
            "GpuUncorrectedErrors",
            f"gpuready:gpu_uncorrected_errors{own} > 0",
            "1m",
            "critical",
            f"{gpu} has uncorrected memory errors.",
        ),
        (
            "GpuOverheating",
            f"gpuready:gpu_temperature_celsius{own} > {vendor.hottest}",
            "5m",
            "warning",
            f"{gpu} is over {vendor.hottest} C.",
        ),
        ("GpuUnhealthy", unhealthy, "2m", "critical", f"{gpu} is unhealthy."),
        (
            "GpuExporterSilent",
            # An exporter that cannot read its GPUs still answers, with nothing about them.
            f"({up} unless on (instance) {{__name__=~{text(vendor.utilization)}}}) or absent({up})",
            "10m",
            "warning",
            f"A GPU exporter in {namespace} gives no GPU series.",
        ),
    ]
    if name == "nvidia":
        xid = " or ".join(f"DCGM_FI_DEV_XID_ERRORS == {number}" for number in _HARDWARE_XIDS)
        alerts.append(("GpuXid", by_gpu(f"({xid})"), "1m", "critical", f"{gpu} reported XID {{{{ $value }}}}."))
    return [
        {
            "alert": alert,
            "expr": expr,
            "for": lasting,
            "labels": {"severity": severity, "vendor": name},
            "annotations": {"summary": summary},
        }
        for alert, expr, lasting, severity, summary in alerts
    ]


def groups(vendor: str, namespace: str, interval: int, alerts: bool) -> list[Json]:
    """For the vendor's exporters in `namespace`."""
    rules = _records(vendor, namespace) + (_alerts(vendor, namespace) if alerts else [])
    return [{"name": f"gpuready-{vendor}", "interval": f"{interval}s", "rules": rules}]
