"""Agents as pods, reached by attaching to them."""

from __future__ import annotations

import contextlib
import itertools
import secrets
from datetime import datetime, timedelta, timezone
from functools import cache

from ...._base.data import dig, merged
from ...._base.task import Error, Json, Task
from ...._base.text import listing, plural
from ...._inventory.nodes import Node, parse_node, read_nodes
from ...._inventory.occupancy import PROBE_RUN, gpu_pods
from ...._kube import pods
from ...._kube.client import ApiError, Client, in_parallel
from ...._kube.converge import labels_of
from ...._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, NODE, POD, SCC
from ...._kube.watch import Watcher
from ...channel import Agent
from ...health import cordons, labels, quarantine
from ..base import Conclusion, NodeSelection
from ..settings import Settings
from . import job_template, node_choice, queues, rdma, restarts
from .attach import Attachment
from .gpu_requests import ONE_SHARE_ONLY
from .overlay_builder import PodOverlayBuilder
from .pod import START_SECONDS, Pods, as_nobody, config_map
from .pod_overlay import PodOverlay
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
        self._overlay_builder = PodOverlayBuilder(client, settings, self._namespace, self.nodes, None)
        self._numbers = itertools.count()
        # The one namespace whose pods the account may list. None is all.
        self._visible: str | None = None
        self._all_attached = False

    def select(self, selection: NodeSelection) -> None:
        client, settings, options = self._client, self._settings, self._settings.kubernetes
        selection.cluster = client.connection.cluster_name
        self._queue = queues.find(client, self._namespace, options.queue) if options.queue else None
        job = job_template.find(client, self._namespace, options.like) if options.like else None
        if job:
            without = f", without {listing(job.left_out)}" if job.left_out else ""
            selection.notes.append(f"The pods were like those of {self._namespace}/{options.like}{without}.")
        everyone = self._read_nodes(selection, job)
        self.nodes.update({node.name: node for node in everyone})
        selection.everyone = set(self.nodes)
        self._overlay_builder = PodOverlayBuilder(client, settings, self._namespace, self.nodes, job)
        chosen = self._for_the_job(node_choice.choose(everyone, settings))
        self._enrol(selection, chosen)
        if settings.policy.backend != "nccl":
            return
        short = node_choice.short_of_gpus(selection, chosen)
        # Where no node has ever offered a GPU, there is no plugin to wait for.
        if short and any(node.has_had_plugin for node in everyone):
            chosen = restarts.wait_for_gpus(client, self._task, chosen, short)
            self.nodes.update({node.name: node for node in chosen})
            self._enrol(selection, chosen)
        node_choice.blame_missing_gpus(selection, chosen, lambda node: restarts.restarting_plugin(client, node))

    def _read_nodes(self, selection: NodeSelection, job: job_template.JobTemplate | None) -> list[Node]:
        try:
            with Watcher(self._client) as watcher:
                return read_nodes(watcher, self._settings.known_scans)
        except ApiError as error:
            if error.status != 403 or not self._settings.nodes:
                raise
        self._visible = self._namespace
        selection.notes.append(
            f"This account sees only namespace {self._namespace}. So it is not known which cards and adapters the "
            "nodes have, nor whether they are cordoned or other namespaces' jobs run on them."
        )
        limits = dig(self._settings.kubernetes.container, "resources", "limits", default={})
        return node_choice.unknown_nodes(self._settings, {**(job.overlay.limits if job else {}), **limits})

    def _for_the_job(self, nodes: list[Node]) -> list[Node]:
        """Unless they were named, the nodes that the job could not run on are left out."""
        named = {name.lower() for name in self._settings.nodes}
        lacking = {
            node.name: lack
            for node in nodes
            if node.name not in named and (lack := self._overlay_builder.lacks_for_the_job(node))
        }
        if nodes and len(lacking) == len(nodes):
            raise Error(
                f"No node has what the job of ddp_probe_like asks for: {listing(dict.fromkeys(lacking.values()))}."
            )
        return [node for node in nodes if node.name not in lacking]

    def _enrol(self, selection: NodeSelection, nodes: list[Node]) -> None:
        client = self._client
        held = self._cordons({node.name: node for node in nodes}).state().held
        device_configs = cache(lambda: client.items_if_allowed(DEVICE_CONFIG))
        node_choice.enrol(
            selection, nodes, gpu_pods(client, namespace=self._visible), held, device_configs, self._settings
        )
        selection.targets = {
            name: self._overlay_builder.with_pod_details(target) for name, target in selection.targets.items()
        }

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        self._sweep_up()
        self._created = True
        owner = self._client.create(config_map(self._run, self._namespace, self._settings))
        overlays = self._overlay_builder.overlays([target.name for target in selection.available()], owner)
        scc = self._allow_locking() if any(overlay.locks_memory for overlay in overlays.values()) else None
        priority = self._lowest_priority(
            scheduled=bool(self._queue) or any(overlay.claims for overlay in overlays.values())
        )
        builder = Pods(owner, self._settings, scc, priority, self._queue)
        with Watcher(self._client) as watcher:
            self._pull(watcher, selection, builder, overlays)
            self._start_agents(
                watcher, selection, builder, {target.name: overlays[target.name] for target in selection.available()}
            )
            if again := [item.nodes[0] for item in selection.problems if ONE_SHARE_ONLY.search(item.evidence)]:
                selection.problems = [item for item in selection.problems if not ONE_SHARE_ONLY.search(item.evidence)]
                self._overlay_builder.one_share_only.update(again)
                selection.targets.update(
                    {name: self._overlay_builder.with_pod_details(selection.targets[name]) for name in again}
                )
                self._start_agents(watcher, selection, builder, self._overlay_builder.overlays(again, owner))
        if self._starter.without_root and self._pods:
            selection.notes.append(f"Namespace {self._namespace} allows no root, so the pods ran as nobody.")
        attached = dict(filter(None, in_parallel(lambda name: self._attach(selection, name), self._pods)))
        self._all_attached = len(attached) == len(overlays)
        return attached

    def _pull(self, watcher: Watcher, selection: NodeSelection, builder: Pods, overlays: dict[str, PodOverlay]) -> None:
        lacking = [name for name, overlay in overlays.items() if not _holds(self.nodes[name], overlay.image)]
        if not lacking:
            return
        self._task.progress(f"Pulling {overlays[lacking[0]].image} on {plural(len(lacking), 'node')}")
        pulls = {name: builder.pull(number, self.nodes[name], overlays[name]) for number, name in enumerate(lacking)}
        self._starter.launch(watcher, selection, pulls, "Succeeded", self._settings.start_timeout)
        # A pull takes minutes, in which a job may have come.
        users = gpu_pods(self._client, self._run, self._visible)
        selection.skipped.update(
            {t.name: f"busy: {users[t.name][0]}" for t in selection.available() if t.name in users}
        )

    def _start_agents(
        self, watcher: Watcher, selection: NodeSelection, builder: Pods, overlays: dict[str, PodOverlay]
    ) -> None:
        agents = {
            name: builder.agent(next(self._numbers), self.nodes[name], overlay, selection.targets[name].gpus or 0)
            for name, overlay in overlays.items()
        }
        self._pods.update(self._starter.launch(watcher, selection, agents, "Running", START_SECONDS))

    def _lowest_priority(self, scheduled: bool) -> str | None:
        if not (scheduled or self._settings.yielding):
            return None
        try:
            return queues.lowest_priority(self._client, self._run)
        except ApiError as error:
            # Pods that pass the scheduler by preempt nothing at any priority.
            if scheduled:
                raise
            self._task.warn(f"Jobs cannot preempt the probe's pods, and may wait for them. {error}")
            return None

    def _allow_locking(self) -> Json | None:
        """On OpenShift, the constraints that the site made for the probe, or else some for this run."""
        if not self._client.serves(SCC):
            return None
        return self._client.get(SCC, _SHARED_SCC) or self._client.create(self._own_scc(self._run))

    @staticmethod
    def _own_scc(run: str) -> Json:
        return rdma.scc(f"{_SHARED_SCC}-{run}")

    def _attach(self, selection: NodeSelection, node: str) -> tuple[str, Agent] | None:
        try:
            attachment = Attachment(self._client, self._pods[node])
        except Error as error:
            fix = "The image needs torch, and the account `get` and `create` on pods/attach."
            selection.problem([node], "agent-start", f"Cannot attach: {error} {self.why_lost(node)}".strip(), fix)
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
        return cordons.Cordons(self._client, self._task, nodes, self._sentinel_pod)

    def _sentinel_pod(self, node: Node) -> Json:
        image = self._overlay_builder.image(node.name)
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
