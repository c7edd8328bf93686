"""The vendors' exporters. Their pods serve a page that is written here, with the real series' names and labels."""

import json
import sys

from .. import machines
from ..layout import LOAD, hardware


def command(port):
    return (sys.executable, "-S", "-m", "http.server", "--directory", "/run/hardware/exporter", str(port))


def _holders(cluster, node, resource):
    """The labels for each GPU of the node: those of the pod that holds it, or none."""
    held = [
        {"namespace": pod["metadata"]["namespace"], "pod": pod["metadata"]["name"], "container": container["name"]}
        for pod in cluster.running({})
        if pod["spec"]["nodeName"] == node
        for container in pod["spec"]["containers"]
        for __ in range(int(container.get("resources", {}).get("limits", {}).get(resource, 0)))
    ]
    return [*held, *[{}] * machines.PER_NODE][: len(machines.gpus(node))]


def _amd(cluster, exporter, node, busy):
    config = json.loads(cluster.config_of(exporter).get("config.json", "{}"))
    prefix, gpu = config.get("CommonConfig", {}).get("MetricsFieldPrefix", ""), config.get("GPUConfig", {})
    # Up to v1.3.0 the pod's labels are left out unless they are listed.
    named = "POD" in gpu.get("Labels", []) or not exporter["spec"]["containers"][0]["image"].endswith("v1.3.0")
    for index, holder in enumerate(_holders(cluster, node, "amd.com/gpu")):
        labels = {"gpu_id": index, "hostname": node, "gpu_partition_id": "NA", "card_model": "D1631700"}
        labels.update({"namespace": "", "pod": "", "container": "", **holder} if named else {})
        load = busy * bool(holder)
        values = {
            "gfx_activity": load,
            "used_vram": 10 + 300 * load,
            "edge_temperature": 35,
            "power_usage": 20 + 2 * load,
        }
        for name, value in {**values, "ecc_uncorrect_total": 0, "health": 1}.items():
            if f"GPU_{name.upper()}" in (gpu.get("Fields") or [f"GPU_{name.upper()}"]):
                yield f"{prefix}gpu_{name}", labels, value


def _nvidia(cluster, _exporter, node, busy):
    for index, holder in enumerate(_holders(cluster, node, "nvidia.com/gpu")):
        labels = {"gpu": index, "UUID": f"GPU-{node}-{index}", "device": f"nvidia{index}", "hostname": node, **holder}
        load = busy * bool(holder)
        values = {
            "GPU_UTIL": load,
            "FB_USED": 700 * load,
            "GPU_TEMP": 35,
            "POWER_USAGE": 70 + 6 * load,
            "XID_ERRORS": 0,
        }
        for name, value in {**values, "UNCORRECTABLE_REMAPPED_ROWS": 0, "ROW_REMAP_FAILURE": 0}.items():
            yield f"DCGM_FI_DEV_{name}", labels, value


def write_pages(cluster):
    busy = int(LOAD.read_text() or 0) if LOAD.exists() else 10
    for suffix, series in {"-metrics-exporter": _amd, "nvidia-dcgm-exporter": _nvidia}.items():
        for node, exporter in cluster.operand_pods(suffix).items():
            lines = [
                name + "{" + ",".join(f'{key}="{text}"' for key, text in labels.items()) + f"}} {value}\n"
                for name, labels, value in series(cluster, exporter, node, busy)
            ]
            folder = hardware(node) / "exporter"
            folder.mkdir(exist_ok=True)
            (folder / "next").write_text("".join(sorted(lines)) + "promhttp_metric_handler_requests_total 1\n")
            (folder / "next").replace(folder / "metrics")
