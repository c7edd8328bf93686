"""Agents as pods, reached by attaching to them."""

from __future__ import annotations

import contextlib
import secrets
from datetime import datetime, timedelta, timezone

from ..._base.task import Error, Json, Task
from ..._base.text import plural
from ..._inventory.cards import parse_vendors
from ..._inventory.nodes import Node, read_nodes
from ..._inventory.occupancy import PROBE_RUN, gpu_pods
from ..._inventory.rdma import parse_networks
from ..._kube import pods
from ..._kube.client import ApiError, Client, in_parallel
from ..._kube.converge import labels_of
from ..._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, EVENT, NETWORK_ATTACHMENT, POD, SCC
from ..._kube.watch import Watcher
from ..session import Link
from ..settings import Settings
from . import marks, rdma, selection
from .attach import Attachment
from .base import Roster
from .images import image_for
from .pod import START_SECONDS, Pods, config_map

_SHARED_SCC = "gpuready-probe"


class KubernetesLauncher:
    def __init__(self, client: Client, task: Task, settings: Settings) -> None:
        self._client, self._task, self._settings = client, task, settings
        self._namespace = settings.params["namespace"] or client.connection.default_namespace()
        self._run = secrets.token_hex(4)
        self._nodes: dict[str, Node] = {}
        self._pods: dict[str, Json] = {}
        self._attachments: list[Attachment] = []
        self._created = False
        self._all_attached = False

    def select(self, roster: Roster) -> None:
        with Watcher(self._client) as watcher:
            vendors = parse_vendors(self._settings.params["vendors"])
            chosen = selection.choose(read_nodes(watcher), self._settings, vendors)
        self._nodes = {node.name: node for node in chosen}
        configs = self._client.items_if_allowed(DEVICE_CONFIG)
        selection.enrol(roster, chosen, gpu_pods(self._client), configs, self._settings)

    def start(self, roster: Roster) -> dict[str, Link]:
        self._sweep_up()
        self._created = True
        owner = self._client.create(config_map(self._run, self._namespace, self._settings))
        images, requests = self._images(roster), self._rdma_requests(roster)
        builder = Pods(
            owner, self._settings, self._allow_locking() if any(item.resources for item in requests.values()) else None
        )
        lacking = [name for name, image in images.items() if not _holds(self._nodes[name], image)]
        with Watcher(self._client) as watcher:
            if lacking:
                self._task.progress(f"Pulling {images[lacking[0]]} on {plural(len(lacking), 'node')}")
                pulls = {
                    name: builder.pull(number, self._nodes[name], images[name]) for number, name in enumerate(lacking)
                }
                self._launch(watcher, roster, pulls, "Succeeded", self._settings.params["start_timeout"])
                # A pull takes minutes, in which a job may have come.
                users = gpu_pods(self._client, ignoring=self._run)
                roster.skipped.update(
                    {t.name: f"busy: {users[t.name][0]}" for t in roster.available() if t.name in users}
                )
            agents = {
                name: builder.agent(number, self._nodes[name], images[name], requests[name])
                for number, name in enumerate(target.name for target in roster.available())
            }
            self._pods = self._launch(watcher, roster, agents, "Running", START_SECONDS)
        links = dict(filter(None, in_parallel(lambda name: self._attach(roster, name), self._pods)))
        self._all_attached = len(links) == len(images)
        return links

    def _rdma_requests(self, roster: Roster) -> dict[str, rdma.Rdma]:
        targets, items = roster.available(), []
        if self._settings.params["rdma_resources"] or any(target.offers_rdma for target in targets):
            items = self._client.items_if_allowed(NETWORK_ATTACHMENT, metadata_only=True)
        networks = parse_networks(items)
        return {t.name: rdma.request(self._nodes[t.name], networks, self._namespace, self._settings) for t in targets}

    def _allow_locking(self) -> str | None:
        """On OpenShift, the constraints that the site made for the probe, or else some for this run."""
        if not self._client.serves(SCC):
            return None
        if self._client.get(SCC, _SHARED_SCC):
            return _SHARED_SCC
        return self._client.create(self._own_scc(self._run))["metadata"]["name"]

    @staticmethod
    def _own_scc(run: str) -> Json:
        return rdma.scc(f"{_SHARED_SCC}-{run}")

    def _images(self, roster: Roster) -> dict[str, str]:
        groups: dict[str, list[Node]] = {}
        for target in roster.available():
            groups.setdefault(target.group, []).append(self._nodes[target.name])
        chosen = {
            group: self._settings.params["image"] or self._settings.images.at(image_for(group, nodes))
            for group, nodes in groups.items()
        }
        return {target.name: chosen[target.group] for target in roster.available()}

    def _launch(
        self, watcher: Watcher, roster: Roster, wanted: dict[str, Json], phase: str, seconds: float
    ) -> dict[str, Json]:
        """Create the pods, and return by node those that reach `phase`. One that never will is not waited for."""
        refusals = dict(zip(wanted, in_parallel(self._create, wanted.values())))
        waiting = {wanted[node]["metadata"]["name"]: node for node, refusal in refusals.items() if not refusal}
        for node, refusal in refusals.items():
            if refusal:
                fix = (
                    "Choose a namespace that allows the pod with ddp_probe_namespace, "
                    "or fit it with ddp_probe_container."
                )
                roster.problem([node], "pod-refused", refusal, fix)
        arrived = {}

        def settled() -> bool:
            for pod in watcher.objects(POD, namespace=self._namespace, labels=f"{PROBE_RUN}={self._run}"):
                name = pod["metadata"]["name"]
                if (
                    name in waiting
                    and pod["status"]["phase"] == phase
                    and (phase != "Running" or pod["status"].get("podIP"))
                ):
                    arrived[waiting.pop(name)] = pod
                elif name in waiting and (trouble := pods.trouble(pod)):
                    roster.problem([waiting.pop(name)], *trouble)
                    with contextlib.suppress(ApiError):
                        self._client.delete(pod)
            return not waiting

        watcher.until(settled, seconds)
        for name, node in waiting.items():
            evidence = f"Pod {self._namespace}/{name} did not start within {seconds:g} s. {self._last_warning(name)}"
            roster.problem(
                [node], "pod-stuck", evidence, "Check the node's kubelet and CNI, or raise ddp_probe_start_timeout."
            )
        return arrived

    def _create(self, pod: Json) -> str | None:
        try:
            self._client.create(pod)
        except ApiError as error:
            # A conflict is our own request, repeated after its answer was lost.
            return None if error.status == 409 else str(error)
        return None

    def _last_warning(self, pod: str) -> str:
        with contextlib.suppress(ApiError):
            events = self._client.items(EVENT, self._namespace, fields=f"involvedObject.name={pod},type=Warning")
            return next((event["message"] for event in reversed(list(events))), "")
        return ""

    def _attach(self, roster: Roster, node: str) -> tuple[str, Link] | None:
        try:
            attachment = Attachment(self._client, self._pods[node])
        except Error as error:
            fix = "The image needs torch, and the account `get` and `create` on pods/attach."
            roster.problem([node], "agent-start", f"Cannot attach: {error} {self.why_lost(node)}".strip(), fix)
            return None
        self._attachments.append(attachment)
        return node, Link(attachment, self._pods[node]["status"]["podIP"])

    def why_lost(self, node: str) -> str:
        try:
            pod = self._client.request("GET", self._client.path(self._pods[node]))
        except ApiError as error:
            return str(error)
        if not pod or "deletionTimestamp" in pod["metadata"]:
            return "Its pod was deleted."
        trouble = pods.trouble(pod)
        return trouble.evidence if trouble else ""

    def stop(self, agents_ended: bool) -> None:
        for attachment in self._attachments:
            attachment.close()
        if self._created:
            # Skipping the grace period makes the pods vanish at once, which is safe only once they hold nothing.
            self._remove(self._run, at_once=agents_ended and self._all_attached)

    def _remove(self, run: str, at_once: bool) -> None:
        query = {"labelSelector": f"{PROBE_RUN}={run}", "gracePeriodSeconds": 0 if at_once else None}
        try:
            self._client.request("DELETE", POD.path(self._namespace), query)
            self._client.delete(CONFIG_MAP.new(f"ddp-probe-{run}", self._namespace))
            # Most clusters have no such object, and most accounts no right to ask.
            with contextlib.suppress(ApiError):
                self._client.delete(self._own_scc(run))
            if not at_once:
                with Watcher(self._client) as watcher:
                    left = watcher.objects(POD, namespace=self._namespace, labels=f"{PROBE_RUN}={run}")
                    watcher.until(lambda: not any(left), 10)
        except ApiError as error:
            self._task.warn(
                f"The probe's pods in {self._namespace} end by themselves, but could not be removed. {error}"
            )

    def _sweep_up(self) -> None:
        """Remove what a killed run left: its pods have ended, and its ConfigMap is not just waiting for them."""
        leftovers = list(self._client.items(CONFIG_MAP, self._namespace, labels=PROBE_RUN, metadata_only=True))
        if leftovers:
            found = list(self._client.items(POD, self._namespace, labels=PROBE_RUN))
            alive = {
                labels_of(pod)[PROBE_RUN] for pod in found if pod["status"]["phase"] not in ("Succeeded", "Failed")
            }
            recent = (datetime.now(timezone.utc) - timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
            had_agents = {labels_of(pod)[PROBE_RUN] for pod in found if pod["spec"]["containers"][0].get("stdin")}
            for item in leftovers:
                run = labels_of(item)[PROBE_RUN]
                if run not in alive and (run in had_agents or item["metadata"]["creationTimestamp"] < recent):
                    self._remove(run, at_once=True)

    def act(self, report: Json) -> None:
        params = self._settings.params
        if params["label_nodes"] or params["quarantine"]:
            marks.mark(self._client, self._task, report, params)


def _holds(node: Node, image: str) -> bool:
    return any(name == image or name.endswith(f"/{image}") for name in node.images)
