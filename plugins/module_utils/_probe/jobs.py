"""From a trial to the job that each of its agents runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from .._base.task import Json
from .method import METHODS, pair_sizes, sweep_sizes
from .plan.trials import Outcome, Trial
from .settings import Settings

if TYPE_CHECKING:
    from .session import Link

_KEPT_FAILURES = 50


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._facts: dict[str, Json] = {}
        self._free_memory: dict[str, float] = {}
        self.failures: list[Outcome] = []

    def learn(self, outcome: Outcome) -> None:
        for rank in outcome.ranks:
            if "facts" in rank:
                self._facts[rank["node"]] = rank["facts"]
            if "free_memory" in rank:
                known = self._free_memory.get(rank["node"], float("inf"))
                self._free_memory[rank["node"]] = min(known, rank["free_memory"])
        if not outcome.ok and len(self.failures) < _KEPT_FAILURES:
            self.failures.append(outcome)

    def ranks_on(self, node: str) -> int:
        return max(len(self._facts[node]["gpus"]), self._settings.policy.cpu_ranks)

    def of(self, trial: Trial, links: Mapping[str, Link]) -> Iterator[tuple[str, Json]]:
        settings = self._settings
        job: Json = {"work": trial.kind, "backend": settings.policy.backend, "timeout": settings.step_timeout}
        if trial.kind not in ("inspect", "compute"):
            host = trial.parts[0]
            store = [links[host.node].address, links[host.node].ports[host.gpus[0]]]
            job.update(self._collectives(trial), store=store, world=sum(len(part.gpus) for part in trial.parts))
        first, ends = 0, (trial.parts[0].node, trial.parts[-1].node)
        for node, gpus in trial.parts:
            ranks = [[gpu, first + index] for index, gpu in enumerate(gpus)]
            yield node, {**job, "ranks": ranks, "peer": links[ends[node == ends[0]]].address}
            first += len(gpus)

    def _collectives(self, trial: Trial) -> Json:
        settings, backend = self._settings, self._settings.policy.backend
        free = min((self._free_memory[node] for node in trial.nodes if node in self._free_memory), default=None)
        sizes = (sweep_sizes if trial.kind == "full" else pair_sizes)(backend, settings.max_bytes, free)
        return {
            "collectives": ["all_reduce"] if trial.kind == "speed" else settings.collectives,
            "sizes": sizes[:2] if trial.kind == "reach" else sizes,
            "timing": METHODS[backend].timing(settings.step_timeout),
            "largest_only": trial.kind != "full",
            "ddp": trial.kind == "full",
        }
