"""Creating a set of pods, and waiting until each has arrived or never will."""

from __future__ import annotations

import contextlib
import time

from ...._base.task import Json, Task
from ...._inventory.occupancy import PROBE_RUN
from ...._kube import pods
from ...._kube.client import ApiError, Client, in_parallel
from ...._kube.converge import labels_of
from ...._kube.kinds import EVENT, POD
from ...._kube.watch import Watcher
from ..base import NodeSelection
from ..settings import Settings
from . import queues
from .pod import as_nobody

# How long a patrol waits for a queue, and how long admitted pods hold their GPUs for the others.
_YIELDING_SECONDS = 30
_STRAGGLER_SECONDS = 15


class Starter:
    def __init__(self, client: Client, task: Task, settings: Settings, namespace: str, run: str) -> None:
        self._client, self._task, self._settings = client, task, settings
        self._namespace, self._run = namespace, run
        self.without_root = False

    def launch(
        self, watcher: Watcher, selection: NodeSelection, wanted: dict[str, Json], phase: str, seconds: float
    ) -> dict[str, Json]:
        """Create the pods, and return by node those that reach `phase`."""
        refusals = dict(zip(wanted, in_parallel(self._create, wanted.values())))
        waiting = {wanted[node]["metadata"]["name"]: node for node, refusal in refusals.items() if not refusal}
        for node, refusal in refusals.items():
            if refusal:
                selection.problem([node], "pod-refused", refusal)
        if self._settings.kubernetes.queue:
            self._await_admission(watcher, selection, waiting)
        arrived: dict[str, Json] = {}
        seen: set[str] = set()

        def settled() -> bool:
            present = self._present(watcher, waiting)
            for name in seen.intersection(waiting).difference(present):
                selection.problem([waiting.pop(name)], "evicted", f"Pod {self._namespace}/{name} was deleted.")
            seen.update(present)
            for name, pod in present.items():
                if pod["status"]["phase"] == phase and (phase != "Running" or pod["status"].get("podIP")):
                    arrived[waiting.pop(name)] = pod
                elif trouble := pods.trouble(pod):
                    selection.problem([waiting.pop(name)], *trouble)
                    self._delete(name)
            return not waiting

        watcher.until(settled, seconds)
        for name, node in waiting.items():
            evidence = f"Pod {self._namespace}/{name} did not start within {seconds:g} s. {self._last_warning(name)}"
            selection.problem([node], "pod-stuck", evidence)
        return arrived

    def _present(self, watcher: Watcher, names: dict[str, str]) -> dict[str, Json]:
        found = watcher.objects(POD, namespace=self._namespace, labels=f"{PROBE_RUN}={self._run}")
        return {pod["metadata"]["name"]: pod for pod in found if pod["metadata"]["name"] in names}

    def _await_admission(self, watcher: Watcher, selection: NodeSelection, waiting: dict[str, str]) -> None:
        """Take the pods that the queue does not admit out of `waiting`. Their nodes count as busy."""
        queue, start = self._settings.kubernetes.queue, time.monotonic()

        def admitted() -> dict[str, Json]:
            return {name: pod for name, pod in self._present(watcher, waiting).items() if not queues.is_gated(pod)}

        patience = _YIELDING_SECONDS if self._settings.yielding else self._settings.start_timeout
        if waiting and watcher.until(lambda: bool(admitted()), patience):
            watcher.until(lambda: len(admitted()) == len(waiting), _STRAGGLER_SECONDS)
        through = admitted()
        if any(queues.MANAGED_LABEL not in labels_of(pod) for pod in through.values()):
            self._task.warn(f"Kueue does not manage pods in {self._namespace}, so they went past the queue {queue}.")
        for name in waiting.keys() - through.keys():
            selection.skipped[waiting.pop(name)] = (
                f"busy: queue {queue} did not admit its pod in {time.monotonic() - start:.0f} s"
            )
            self._delete(name)

    def _delete(self, name: str) -> None:
        with contextlib.suppress(ApiError):
            self._client.delete(POD.new(name, self._namespace))

    def _create(self, pod: Json) -> str | None:
        """Return the refusal, if there is one."""
        try:
            self._client.create(as_nobody(pod) if self.without_root else pod)
        except ApiError as error:
            if "violates PodSecurity" in str(error) and "runAsNonRoot != true" in str(error) and pod != as_nobody(pod):
                self.without_root = True
                return self._create(as_nobody(pod))
            # A conflict is our own request, repeated after its answer was lost.
            return None if error.status == 409 else str(error)
        return None

    def _last_warning(self, pod: str) -> str:
        with contextlib.suppress(ApiError):
            events = self._client.items(EVENT, self._namespace, fields=f"involvedObject.name={pod},type=Warning")
            return next((event["message"] for event in reversed(list(events))), "")
        return ""
