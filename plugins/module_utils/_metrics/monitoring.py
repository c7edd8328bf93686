"""The monitoring that a cluster has: where it looks for scrapes and rules, and where it answers queries."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from .._base.data import contains, dig
from .._base.task import Error, Json
from .._inventory.distribution import USER_WORKLOAD
from .._kube import kinds
from .._kube.client import Client
from .._kube.kinds import Kind, title
from .._kube.pods import is_true
from .._kube.selectors import as_text, satisfying, selects
from .._kube.tunnel import http_get

_PLATFORM = "openshift-monitoring"


class Intake(NamedTuple):
    """Which objects of a kind an operator takes up. A selector of None takes none, or only its own namespace."""

    kind: Kind
    home: str
    selector: Json | None
    namespaces: Json | None

    def place(
        self, preferred: Sequence[str], namespaces: Mapping[str, Mapping[str, str]]
    ) -> tuple[str, dict[str, str]] | None:
        """A namespace and labels with which an object is taken up."""
        labels = None if self.selector is None else satisfying(self.selector)
        watched = (
            name
            for name in (*preferred, *namespaces)
            if (name == self.home if self.namespaces is None else selects(self.namespaces, namespaces.get(name, {})))
        )
        namespace = next(watched, None)
        return None if labels is None or namespace is None else (namespace, labels)


class Server(NamedTuple):
    namespace: str
    pod_labels: dict[str, str]
    port: int
    prefix: str


@dataclass(frozen=True)
class Monitoring:
    name: str
    scrapes: Intake
    rules: Intake | None
    server: Server | None
    # It scrapes only the namespace that a monitor is in, and a rule sees only that of its own.
    confined: bool = False

    def query(self, client: Client, expression: str) -> list[dict[str, str]]:
        """The labels of each series, with its value under `=`."""
        pod = self._pod(client)
        server = self.server
        if not server or not pod:
            raise Error(f"{self.name} has no ready pod that answers queries.")
        text = http_get(client, pod, server.port, f"{server.prefix}/api/v1/query?{urlencode({'query': expression})}")
        return [{**series["metric"], "=": series["value"][1]} for series in json.loads(text)["data"]["result"]]

    def _pod(self, client: Client) -> Json | None:
        if not self.server:
            return None
        selector = as_text(self.server.pod_labels)
        return next(
            (pod for pod in client.items(kinds.POD, self.server.namespace, labels=selector) if is_true(pod, "Ready")),
            None,
        )

    def url(self, client: Client) -> str | None:
        """Where a pod can query it."""
        if not self.server:
            return None
        namespace, labels, port, prefix = self.server
        if namespace == USER_WORKLOAD:
            return f"https://thanos-querier.{_PLATFORM}.svc:9091"
        services = [item for item in client.items(kinds.SERVICE, namespace) if item["spec"].get("selector")]
        everything = dig(self._pod(client), "metadata", "labels", default=labels)
        # The operator's own headless Service covers every server of the namespace, so the narrowest one is wanted.
        for service in sorted(services, key=lambda item: -len(item["spec"]["selector"])):
            ports = [
                item["port"]
                for item in service["spec"]["ports"]
                if item.get("targetPort") in (port, "web", "http", "http-web")
            ]
            if ports and contains(everything, service["spec"]["selector"]):
                return f"http://{service['metadata']['name']}.{namespace}.svc:{ports[0]}{prefix}"
        return None


def from_prometheus(item: Json) -> Monitoring:
    spec, name, home = item["spec"], item["metadata"]["name"], item["metadata"]["namespace"]
    pods = {"app.kubernetes.io/name": "prometheus", "operator.prometheus.io/name": name}
    return Monitoring(
        name=title(item),
        scrapes=Intake(
            kinds.SERVICE_MONITOR, home, spec.get("serviceMonitorSelector"), spec.get("serviceMonitorNamespaceSelector")
        ),
        rules=Intake(kinds.PROMETHEUS_RULE, home, spec.get("ruleSelector"), spec.get("ruleNamespaceSelector")),
        server=Server(home, pods, 9090, spec.get("routePrefix", "").rstrip("/")),
        confined=bool(spec.get("ignoreNamespaceSelectors") or spec.get("enforcedNamespaceLabel")),
    )


def _victoria_intake(item: Json, kind: Kind, key: str) -> Intake:
    spec, home = item["spec"], item["metadata"]["namespace"]
    selector, namespaces = spec.get(f"{key}Selector"), spec.get(f"{key}NamespaceSelector")
    if selector is None and namespaces is None:
        return Intake(kind, home, {}, {}) if spec.get("selectAllByDefault") else Intake(kind, home, None, None)
    return Intake(kind, home, selector or {}, namespaces)


def from_victoria(agent: Json, alert: Json | None, store: Json | None) -> Monitoring:
    server = None
    if store:
        single = store["kind"] == kinds.VM_SINGLE.name
        pods = {
            "app.kubernetes.io/name": "vmsingle" if single else "vmselect",
            "app.kubernetes.io/instance": store["metadata"]["name"],
        }
        port = dig(store, "spec", *([] if single else ["vmselect"]), "port") or (8429 if single else 8481)
        server = Server(store["metadata"]["namespace"], pods, int(port), "" if single else "/select/0/prometheus")
    return Monitoring(
        name=title(agent),
        scrapes=_victoria_intake(agent, kinds.VM_SERVICE_SCRAPE, "serviceScrape"),
        rules=_victoria_intake(alert, kinds.VM_RULE, "rule") if alert else None,
        server=server,
        confined=bool(agent["spec"].get("ignoreNamespaceSelectors") or agent["spec"].get("enforcedNamespaceLabel")),
    )


def every(client: Client) -> list[Monitoring]:
    """The likeliest first. OpenShift's platform Prometheus is not for users' series."""
    found = [
        from_prometheus(item) for item in client.items(kinds.PROMETHEUS) if item["metadata"]["namespace"] != _PLATFORM
    ]
    if agents := list(client.items(kinds.VM_AGENT)):
        alert = next(client.items(kinds.VM_ALERT), None)
        store = next(client.items(kinds.VM_SINGLE), None) or next(client.items(kinds.VM_CLUSTER), None)
        found += [from_victoria(agent, alert, store) for agent in agents]
    return sorted(found, key=lambda item: item.scrapes.selector is None)


def find(client: Client, chosen: str | None) -> Monitoring | None:
    """`chosen` is namespace/name."""
    found = every(client)
    named = [item for item in found if not chosen or item.name.endswith(f" {chosen}")]
    if found and not named:
        raise Error(
            f"There is no Prometheus or VMAgent {chosen}. The cluster has {', '.join(item.name for item in found)}."
        )
    return next(iter(named), None)
