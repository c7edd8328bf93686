"""From a trial to the job that each of its agents runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from .channel import Agent
from .contracts import Exercise, Facts, Job, Meeting, RankResult
from .method import METHODS, pair_sizes, sweep_sizes
from .plan.trials import Trial
from .settings import RunSettings


class Jobs:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._facts: dict[str, Facts] = {}
        self._free_memory: dict[str, float] = {}

    def learn(self, ranks: Iterable[RankResult]) -> None:
        for rank in ranks:
            if "facts" in rank:
                self._facts[rank["node"]] = rank["facts"]
            if "free_memory" in rank:
                known = self._free_memory.get(rank["node"], float("inf"))
                self._free_memory[rank["node"]] = min(known, rank["free_memory"])

    def ranks_on(self, node: str) -> int:
        return max(len(self._facts[node]["gpus"]), self._settings.policy.cpu_ranks)

    def of(self, trial: Trial, agents: Mapping[str, Agent]) -> Iterator[tuple[str, Job]]:
        host, last = trial.parts[0], trial.parts[-1]
        exercise = None if trial.alone else self._exercise(trial)
        world, first_rank = sum(len(part.gpus) for part in trial.parts), 0
        for node, gpus in trial.parts:
            meeting: Meeting | None = None
            if exercise:
                meeting = {
                    "address": agents[host.node].address,
                    "port": agents[host.node].ports[host.gpus[0]],
                    "world": world,
                    "peer": agents[last.node if node == host.node else host.node].address,
                    "exercise": exercise,
                    "nvlink": trial.nvlink,
                }
            job: Job = {
                "work": trial.kind,
                "backend": self._settings.policy.backend,
                "timeout": self._settings.step_timeout,
                "ranks": [(gpu, first_rank + index) for index, gpu in enumerate(gpus)],
                "meeting": meeting,
                "load": trial.load,
                "spares": self.ranks_on(node) if trial.load else 0,
            }
            yield node, job
            first_rank += len(gpus)

    def _exercise(self, trial: Trial) -> Exercise:
        settings, backend = self._settings, self._settings.policy.backend
        free = min((self._free_memory[node] for node in trial.nodes if node in self._free_memory), default=None)
        sizes = (sweep_sizes if trial.kind == "full" else pair_sizes)(backend, settings.max_bytes, free)
        collectives = ["all_reduce"] if trial.kind == "speed" else settings.collectives
        return {
            # A lone rank's collectives do nothing.
            "collectives": collectives if sum(len(part.gpus) for part in trial.parts) > 1 else [],
            "sizes": sizes[:2] if trial.kind == "reach" else sizes,
            "timing": METHODS[backend].timing(settings.step_timeout),
            "largest_only": trial.kind != "full",
            "ddp": trial.kind == "full",
        }
