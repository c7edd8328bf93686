"""Walking from the exporter to the HPA, to name the first hop that is broken."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict
from urllib.parse import quote

from .._base.data import dig
from .._base.task import Error, Json, Result, Task
from .._base.text import listing, plural, printable
from .._kube import kinds, pods
from .._kube.client import ApiError, Client, in_parallel
from .._kube.tunnel import http_get
from . import adapter, exporters, monitoring
from .rules import VENDORS, text
from .workloads import KINDS, Workload

# Exporters whose page is read. The later hops cover all of them through Prometheus.
_SAMPLED = 3
_UTILIZATION = "|".join(vendor.utilization for vendor in VENDORS.values())
# Where a series may carry the workload's namespace and pod.
_IDENTITIES = (("namespace", "pod"), ("exported_namespace", "exported_pod"), ("pod_namespace", "pod_name"))


class Question(NamedTuple):
    server: str | None
    # None asks about every workload that an HPA scales on a GPU metric.
    workloads: Sequence[Workload] | None
    # Whether our recorded series must be there.
    recorded: bool = False


class Hop(TypedDict, total=False):
    hop: str
    ok: bool
    evidence: str
    # Only for a broken one.
    fix: str


class Broken(Exception):
    def __init__(self, evidence: str, fix: str, hop: str = "") -> None:
        super().__init__(evidence)
        self.fix, self.hop = fix, hop


def patience(task: Task, timeout: int) -> int:
    """After a change, pods start and Prometheus reloads. Without one, a new pod's first samples may still be due."""
    return min(timeout, 420 if task.changes else 120)


def prove(client: Client, task: Task, question: Question, seconds: float) -> Result:
    """Walk until every hop holds. Prometheus and the adapter cannot be watched, so this asks again."""
    start = spoke = time.monotonic()
    while True:
        hops = _Walk(client, question).run()
        last, now = hops[-1], time.monotonic()
        if last["ok"]:
            return {"hops": hops, "broken": None}
        if now - start >= seconds:
            raise Error(
                f"The chain is broken at {last['hop']}. {last['evidence']}\n  {last['fix']}",
                hops=hops,
                broken=last["hop"],
            )
        if now - spoke > 15:
            spoke = now
            task.progress(f"Waiting for {last['hop']}. {last['evidence']}")
        time.sleep(min(1 + (now - start) / 20, 10))


class _Walk:
    def __init__(self, client: Client, question: Question) -> None:
        self._client, self._question = client, question
        self._exporter_pods: list[exporters.Pod] = []
        self._query: Callable[[str], list[dict[str, str]]] = lambda __: []
        self._running: dict[Workload, list[str]] = {}
        self._autoscalers: dict[Workload, Json] = {}
        # The workloads that the raw series name only in a label that adapters do not look at.
        self._displaced: dict[Workload, tuple[str, str]] = {}

    def run(self) -> list[Hop]:
        hops: list[Hop] = []
        steps = {
            "exporter": self._exporter,
            "scrape-target": self._scrape_target,
            "series": self._series,
            "workload-labels": self._workload_labels,
            "custom-metrics-api": self._custom_metrics,
            "hpa": self._hpa,
        }
        for hop, step in steps.items():
            try:
                if evidence := step():
                    hops.append({"hop": hop, "ok": True, "evidence": evidence})
            except Broken as broken:
                result: Hop = {
                    "hop": broken.hop or hop,
                    "ok": False,
                    "evidence": printable(str(broken)),
                    "fix": broken.fix,
                }
                return [*(item for item in hops if item["hop"] != result["hop"]), result]
        return hops

    def _exporter(self) -> str:
        sources = exporters.find(self._client)
        if not sources:
            raise Broken(
                "No Service of a GPU exporter exists.",
                "Turn the exporter on: amd_gpu_exporter_enabled or nvidia_gpu_exporter_enabled.",
            )
        for source in sources:
            ready = exporters.ready_pods(self._client, source)
            if not ready:
                raise Broken(
                    f"No exporter pod in {source.namespace} is ready.", "Look at its DaemonSet with `kubectl describe`."
                )
            self._exporter_pods += ready
            in_parallel(self._read_page, ready[:_SAMPLED])
        return f"{plural(len(self._exporter_pods), 'exporter')} ready."

    def _read_page(self, pod: exporters.Pod) -> None:
        try:
            page = http_get(self._client, kinds.POD.new(pod.name, pod.namespace), pod.port, "/metrics")
        except Error as error:
            raise Broken(str(error), "Read the exporter's log. The account needs pods/portforward.") from None
        if not re.search(rf"^({_UTILIZATION})\{{", page, re.MULTILINE):
            fix = "Check that its fields include GPU utilisation, and read its log: it may not suit the node's driver."
            raise Broken(f"Exporter {pod} answers, but with no series of GPU utilisation.", fix)

    def _scrape_target(self) -> str:
        found = monitoring.find(self._client, self._question.server)
        if not found:
            raise Broken(
                "The cluster has no Prometheus or VMAgent.",
                "Set gpu_metrics_install: true, or on OpenShift turn on user-workload monitoring.",
            )

        def query(expression: str) -> list[dict[str, str]]:
            try:
                return found.query(self._client, expression)
            except Error as error:
                raise Broken(str(error), "Look at the server's pods. The account needs pods/portforward.") from None

        self._query = query
        addresses = {pod.address: pod for pod in self._exporter_pods}
        names = {pod.name: address for address, pod in addresses.items()}
        spaces = "|".join(sorted({pod.namespace for pod in self._exporter_pods}))
        states: dict[str, bool] = {}
        for target in query(f"up{{namespace=~{text(spaces + '|')}}}"):
            address = names.get(target.get("pod", "")) or target.get("instance", "").rpartition(":")[0].strip("[]")
            states[address] = states.get(address, False) or target["="] == "1"
        if unknown := [str(pod) for address, pod in addresses.items() if address not in states]:
            fix = (
                f"It needs a {found.scrapes.kind.name} that its selectors take up, and the right to list endpoints in "
                "that namespace. The gpu_metrics role makes one."
            )
            raise Broken(f"{found.name} has no target for {listing(unknown, 3)}.", fix)
        if down := [str(pod) for address, pod in addresses.items() if not states[address]]:
            raise Broken(
                f"{found.name} cannot scrape {listing(down, 3)}.",
                "Check NetworkPolicies, and the monitor's port and path.",
            )
        return f"{found.name} scrapes them."

    def _series(self) -> str:
        names = sorted(
            item["__name__"] for item in self._query(f"count by (__name__) ({{__name__=~{text(_UTILIZATION)}}})")
        )
        if not names:
            raise Broken(
                "The exporters are scraped, but no series of GPU utilisation is stored.",
                "Check the monitor's metricRelabelings and sample limit.",
            )
        recorded = self._question.recorded or any(
            set(_metrics(item)) & set(adapter.METRICS) for item in self._scaled().values()
        )
        if recorded and not self._query("count(gpuready:gpu_utilization_percent)"):
            raise Broken(
                f"{names[0]} is stored, but our recording rules give nothing.",
                "Run the gpu_metrics role, and check the server's rule selectors.",
            )
        return f"{listing(names)} stored."

    def _scaled(self) -> dict[Workload, Json]:
        """Each workload in question, with its HPA or {}."""
        asked = self._question.workloads
        if not self._autoscalers and asked != []:
            for item in self._client.items(kinds.HPA):
                target = item["spec"]["scaleTargetRef"]
                if target["kind"] in KINDS and _metrics(item):
                    self._autoscalers[
                        Workload(KINDS[target["kind"]], item["metadata"]["namespace"], target["name"])
                    ] = item
        return (
            self._autoscalers
            if asked is None
            else {workload: self._autoscalers.get(workload, {}) for workload in asked}
        )

    def _workload_labels(self) -> str:
        for workload in self._scaled():
            names = self._running[workload] = [pod["metadata"]["name"] for pod in workload.running_pods(self._client)]
            if names:
                self._find_labels(workload, names)
        return f"The series name the pods of {listing(map(str, self._running))}." if self._running else ""

    def _find_labels(self, workload: Workload, names: list[str]) -> None:
        for space, pod in _IDENTITIES:
            found = self._query(
                f"count by ({pod}) ({{__name__=~{text(_UTILIZATION)}, {space}={text(workload.namespace)}}})"
            )
            if any(item.get(pod) in names for item in found):
                if pod != "pod":
                    self._displaced[workload] = space, pod
                return
        fix = (
            "AMD's exporter v1.3.0 needs POD and NAMESPACE in its Labels. dcgm-exporter cannot tell pods "
            "apart under time-slicing. The pods must request their GPUs."
        )
        raise Broken(f"No GPU series names a pod of {workload}.", fix)

    def _custom_metrics(self) -> str:
        served = []
        for workload, names in self._running.items():
            if names:
                for metric in _metrics(self._scaled()[workload]) or ["gpu_utilization"]:
                    self._ask_api(workload, metric, names)
                    served.append(f"{metric} of {workload}")
        if served:
            return f"It serves {listing(served)}."
        return "No pod is running, so there is nothing to serve." if self._running else ""

    def _ask_api(self, workload: Workload, metric: str, names: list[str]) -> None:
        service = self._client.get(kinds.API_SERVICE, adapter.API_SERVICE)
        if not pods.is_true(service, "Available"):
            reason = pods.condition(service, "Available").get("message") if service else "nothing serves it"
            raise Broken(
                f"The custom metrics API is not available: {reason}.",
                "Run the gpu_autoscale role, or repair the adapter.",
            )
        try:
            answer = self._client.request(
                "GET", f"{adapter.API}/namespaces/{workload.namespace}/pods/*/{quote(metric, safe='')}"
            )
        except ApiError as error:
            raise Broken(str(error), "Read the adapter's log, and check its Prometheus URL.") from None
        # Pods without a series are left out, so success can be an empty list.
        if any(item["describedObject"]["name"] in names for item in answer.get("items") or ()):
            return
        what = "an empty list" if answer else "no such metric"
        if workload in self._displaced and metric not in adapter.METRICS:
            space, pod = self._displaced[workload]
            evidence = (
                f"The series carry the exporter's namespace and pod, "
                f"and those of {workload} only in {space} and {pod}. So the API has {what} for {metric}."
            )
            fix = f"Set honorLabels: true on the monitor, or map {space} and {pod} in the adapter's rule."
            raise Broken(evidence, fix, hop="workload-labels")
        rule = f" It needs this rule: {json.dumps(adapter.rule(metric, 120))}" if metric in adapter.METRICS else ""
        raise Broken(
            f"The API has {what} for {metric} of {workload}.", f"Check the adapter's rules and Prometheus URL.{rule}"
        )

    def _hpa(self) -> str:
        for workload, names in self._running.items():
            item = self._scaled()[workload]
            if not item:
                raise Broken(f"No HPA scales {workload} on a GPU metric.", "Add it to gpu_autoscale_workloads.")
            if names and not pods.is_true(item, "ScalingActive"):
                reason = pods.condition(item, "ScalingActive").get("message") or pods.condition(
                    item, "AbleToScale"
                ).get("message")
                raise Broken(
                    f"{kinds.title(item)} is not scaling: {reason or 'it has not run yet'}.",
                    "Correct what the message names.",
                )
        return "Scaling is active." if self._running else ""


def _metrics(autoscaler: Json) -> list[str]:
    names = (dig(item, "pods", "metric", "name", default="") for item in dig(autoscaler, "spec", "metrics", default=[]))
    return [name for name in names if re.search("gpu|dcgm", name, re.IGNORECASE)]
