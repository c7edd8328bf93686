"""The vendors' exporters in a cluster, found by their Services."""

from __future__ import annotations

from typing import NamedTuple

from .._base.task import Json
from .._kube.client import Client
from .._kube.converge import labels_of
from .._kube.kinds import POD, SERVICE
from .._kube.pods import is_true
from .._kube.selectors import as_text


class Exporter(NamedTuple):
    """One vendor's exporters in one namespace. Their Services carry `label`, with one of `values`."""

    vendor: str
    namespace: str
    label: str
    values: tuple[str, ...]
    port: str
    services: tuple[Json, ...]


class Pod(NamedTuple):
    """The little that we keep of an exporter's pod, since each node has one."""

    namespace: str
    name: str
    address: str
    port: int

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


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


def ready_pods(client: Client, exporter: Exporter) -> list[Pod]:
    return [
        Pod(exporter.namespace, pod["metadata"]["name"], pod["status"]["podIP"], _port(service, exporter.port, pod))
        for service in exporter.services
        for pod in client.items(POD, exporter.namespace, labels=as_text(service["spec"]["selector"]))
        if is_true(pod, "Ready")
    ]


def _port(service: Json, name: str, pod: Json) -> int:
    port = next(item for item in service["spec"]["ports"] if item.get("name") == name)
    named = (item for container in pod["spec"]["containers"] for item in container.get("ports", []))
    target = port.get("targetPort", port["port"])
    return (
        target
        if isinstance(target, int)
        else next((item["containerPort"] for item in named if item.get("name") == target), port["port"])
    )
