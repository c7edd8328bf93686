"""Agents as pods, reached by attaching to them."""

from __future__ import annotations

import contextlib
import secrets
from datetime import datetime, timedelta, timezone
from functools import cache

from ..._base.data import merged
from ..._base.task import Error, Json, Task
from ..._base.text import plural
from ..._inventory.nodes import Node, parse_node, read_nodes
from ..._inventory.occupancy import PROBE_RUN, gpu_pods
from ..._inventory.rdma import parse_networks
from ..._kube import pods
from ..._kube.client import ApiError, Client, in_parallel
from ..._kube.converge import labels_of
from ..._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, NETWORK_ATTACHMENT, NODE, POD, SCC
from ..._kube.watch import Watcher
from .. import quarantine
from ..channel import Agent
from ..settings import Settings
from . import cordons, labels, queues, rdma, restarts, selection
from .attach import Attachment
from .base import Conclusion, Roster
from .images import group_of, image_for
from .pod import START_SECONDS, Pods, as_nobody, config_map
from .starting import Starter

_SHARED_SCC = "gpuready-probe"


class KubernetesLauncher:
    def __init__(self, client: Client, task: Task, settings: Settings) -> None:
        self._client, self._task, self._settings = client, task, settings
        self._namespace = settings.kubernetes.namespace or client.connection.default_namespace()
        self._run = secrets.token_hex(4)
        self.nodes: dict[str, Node] = {}
        self._pods: dict[str, Json] = {}
        self._attachments: list[Attachment] = []
        self._created = False
        self._starter = Starter(client, task, settings, self._namespace, self._run)
        self._queue: queues.Queue | None = None
        self._priority: str | None = None
        self._all_attached = False

    def select(self, roster: Roster) -> None:
        client, settings = self._client, self._settings
        roster.cluster = client.connection.cluster_name
        if settings.kubernetes.queue:
            self._queue = queues.find(client, self._namespace, settings.kubernetes.queue)
        with Watcher(client) as watcher:
            everyone = read_nodes(watcher, settings.known_scans)
        self.nodes = {node.name: node for node in everyone}
        roster.everyone = set(self.nodes)
        chosen = selection.choose(everyone, settings)
        held = self._cordons({node.name: node for node in chosen}).holdings().held
        device_configs = cache(lambda: client.items_if_allowed(DEVICE_CONFIG))
        selection.enrol(roster, chosen, gpu_pods(client), held, device_configs, settings)
        if settings.policy.backend != "nccl":
            return
        short = selection.short_of_gpus(roster, chosen)
        # Where no node has ever offered a GPU, there is no plugin to wait for.
        if short and any(node.has_had_plugin for node in everyone):
            chosen = restarts.wait_for_gpus(client, self._task, chosen, short)
            self.nodes.update({node.name: node for node in chosen})
            selection.enrol(roster, chosen, gpu_pods(client), held, device_configs, settings)
        selection.blame_missing_gpus(roster, chosen, lambda node: restarts.restarting_plugin(client, node))

    def start(self, roster: Roster) -> dict[str, Agent]:
        self._sweep_up()
        self._created = True
        owner = self._client.create(config_map(self._run, self._namespace, self._settings))
        images, requests = self._images(roster), self._rdma_requests(roster)
        scc = self._allow_locking() if any(item.resources for item in requests.values()) else None
        self._priority = self._lowest_priority()
        builder = Pods(owner, self._settings, scc, self._priority, self._queue)
        lacking = [name for name, image in images.items() if not _holds(self.nodes[name], image)]
        with Watcher(self._client) as watcher:
            if lacking:
                self._task.progress(f"Pulling {images[lacking[0]]} on {plural(len(lacking), 'node')}")
                pulls = {
                    name: builder.pull(number, self.nodes[name], images[name]) for number, name in enumerate(lacking)
                }
                self._starter.launch(watcher, roster, pulls, "Succeeded", self._settings.start_timeout)
                # A pull takes minutes, in which a job may have come.
                users = gpu_pods(self._client, ignoring=self._run)
                roster.skipped.update(
                    {t.name: f"busy: {users[t.name][0]}" for t in roster.available() if t.name in users}
                )
            agents = {
                name: builder.agent(number, self.nodes[name], images[name], requests[name])
                for number, name in enumerate(target.name for target in roster.available())
            }
            self._pods = self._starter.launch(watcher, roster, agents, "Running", START_SECONDS)
        if self._starter.without_root and self._pods:
            roster.notes.append(f"Namespace {self._namespace} allows no root, so the pods ran as nobody.")
        attached = dict(filter(None, in_parallel(lambda name: self._attach(roster, name), self._pods)))
        self._all_attached = len(attached) == len(images)
        return attached

    def _lowest_priority(self) -> str | None:
        if not (self._queue or self._settings.yielding):
            return None
        try:
            return queues.lowest_priority(self._client, self._run)
        except ApiError as error:
            # Without a queue the pods pass the scheduler by, and preempt nothing at any priority.
            if self._queue:
                raise
            self._task.warn(f"Jobs cannot preempt the probe's pods, and may wait for them. {error}")
            return None

    def _rdma_requests(self, roster: Roster) -> dict[str, rdma.Rdma]:
        targets, items = roster.available(), []
        if self._settings.kubernetes.rdma_resources or any(target.offers_rdma for target in targets):
            items = self._client.items_if_allowed(NETWORK_ATTACHMENT, metadata_only=True)
        networks = parse_networks(items)
        return {t.name: rdma.request(self.nodes[t.name], networks, self._namespace, self._settings) for t in targets}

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
            groups.setdefault(target.group, []).append(self.nodes[target.name])
        chosen = {
            group: self._settings.kubernetes.image or self._settings.kubernetes.images.at(image_for(group, nodes))
            for group, nodes in groups.items()
        }
        return {target.name: chosen[target.group] for target in roster.available()}

    def _attach(self, roster: Roster, node: str) -> tuple[str, Agent] | None:
        try:
            attachment = Attachment(self._client, self._pods[node])
        except Error as error:
            fix = "The image needs torch, and the account `get` and `create` on pods/attach."
            roster.problem([node], "agent-start", f"Cannot attach: {error} {self.why_lost(node)}".strip(), fix)
            return None
        self._attachments.append(attachment)
        return node, Agent(attachment, self._pods[node]["status"]["podIP"])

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
            for item in (self._own_scc(run), queues.own_priority(run)):
                with contextlib.suppress(ApiError):
                    self._client.delete(item)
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

    def _cordons(self, nodes: dict[str, Node]) -> cordons.Cordons:
        return cordons.Cordons(self._client, self._task, nodes, self._witness)

    def _witness(self, node: Node) -> Json:
        options, scanned = self._settings.kubernetes, self.nodes.get(node.name, node)
        peers = [other for other in self.nodes.values() if group_of(other) == group_of(scanned)]
        image = options.image or options.images.at(image_for(group_of(scanned), peers))
        owner = config_map(self._run, self._namespace, self._settings)
        pod = Pods(merged(owner, {"metadata": {"uid": ""}}), self._settings).witness(node, image)
        return as_nobody(pod) if self._starter.without_root else pod

    def act(self, conclusion: Conclusion) -> None:
        settings, nodes = self._settings, self.nodes
        if settings.label_nodes or settings.quarantine:
            # The probe took a while, in which an administrator may have stepped in.
            nodes = {node.name: node for node in map(parse_node, self._client.items(NODE))}
        if settings.label_nodes:
            labels.update(self._client, self._task, conclusion, nodes)
        scheduler = self._cordons(nodes)
        if settings.quarantine:
            scheduler.forget_uncordoned()
        quarantine.settle(scheduler, conclusion, settings, self._task)


def _holds(node: Node, image: str) -> bool:
    return any(name == image or name.endswith(f"/{image}") for name in node.images)
