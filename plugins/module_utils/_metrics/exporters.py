"""The vendors' exporters in a cluster, found by their Services."""

from __future__ import annotations

from typing import NamedTuple

from .._base.task import Json
from .._kube.client import Client
from .._kube.converge import labels_of
from .._kube.kinds import SERVICE


class Exporter(NamedTuple):
    """One vendor's exporters in one namespace. Their Services carry `label`, with one of `values`."""

    vendor: str
    namespace: str
    label: str
    values: tuple[str, ...]
    port: str
    services: tuple[Json, ...]


# A vendor, the label of its exporter's Service, how that label's value ends, and the name of the port.
_SERVICES = (
    ("amd", "app.kubernetes.io/service", "-metrics-exporter", "exporter-port"),
    ("nvidia", "app", "nvidia-dcgm-exporter", "gpu-metrics"),
    ("nvidia", "app.kubernetes.io/name", "dcgm-exporter", "metrics"),
)


def find(client: Client) -> list[Exporter]:
    groups: dict[tuple[str, str, str, str], list[Json]] = {}
    for service in client.items(SERVICE):
        ports = {port.get("name") for port in service["spec"].get("ports", [])}
        for vendor, label, ending, port in _SERVICES:
            if labels_of(service).get(label, "").endswith(ending) and port in ports and service["spec"].get("selector"):
                groups.setdefault((vendor, service["metadata"]["namespace"], label, port), []).append(service)
                break
    return [
        Exporter(
            vendor,
            namespace,
            label,
            tuple(sorted({labels_of(item)[label] for item in services})),
            port,
            tuple(services),
        )
        for (vendor, namespace, label, port), services in groups.items()
    ]
