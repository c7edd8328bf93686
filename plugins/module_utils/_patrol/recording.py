"""What a night's probe adds to the history, and what the history says of that night."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from .._base.data import grouped
from .._base.findings import Finding
from .._probe.health.faults import StoredFault, faults_in
from .._probe.launch.base import Conclusion
from .._probe.method import METHODS
from .._probe.plan.history import Baseline, card_id
from .._probe.plan.record import Target
from .._probe.report.schema import GpuEntry, NodeEntry
from .history import DAY, KEPT_DAYS, KEPT_FIGURES, History, Record, norm

_SPEEDS = ("burn_tflops", "memory_gbs")
# With the rise between two turns that a healthy card may show. DCGM allows 80 replays in one test.
_COUNTERS = {"corrected_errors": 0, "pcie_replays": 80}
_TREND_NIGHTS = 3
_ABSENT_DAYS = 30
_JOINS = 0.95
_LOST_GPU_FIX = (
    "Look for the missing card in `lspci` and `dmesg`. If it was taken out on purpose, set gpu_patrol_reset."
)


def baseline(history: Mapping[str, Record], backend: str) -> Baseline:
    own = {name: record for name, record in history.items() if record.backend == backend}
    return Baseline(
        speeds={name: norm(record.best) for name, record in own.items() if record.best},
        peaks={},
        kinds={name: (record.cpu, tuple(sorted(Counter(record.models).elements()))) for name, record in own.items()},
        gpus={
            (name, card): {figure: norm(best) for figure, best in figures.items()}
            for name, record in own.items()
            for card, figures in record.cards_best.items()
        },
        own_only=True,
    )


def meet_and_forget(history: History, fleet: Collection[str], everyone: Collection[str], now: int) -> None:
    for name in fleet:
        history.setdefault(name, Record(since=now))
    for name, record in list(history.items()):
        # A node that is away for repair keeps its history.
        if name not in everyone and now - record.tried > _ABSENT_DAYS * DAY:
            del history[name]


class Night:
    def __init__(self, conclusion: Conclusion, targets: Mapping[str, Target], now: int) -> None:
        self._conclusion, self._report, self._targets, self._now = conclusion, conclusion.report, targets, now
        self._marks = faults_in(self._report)
        self._gpus = {same[0]["node"]: same for same in grouped(self._report["gpus"], lambda gpu: gpu["node"])}
        self._group_sizes = Counter(target.group for target in targets.values())
        self._class_sizes = Counter(node.get("speed_class") for node in self._report["nodes"].values())
        self.findings: list[Finding] = []
        self.hints: list[Finding] = []
        # The nodes that had their turn and got no result, with the reason.
        self.missed: dict[str, str] = {}

    def record(self, history: History) -> None:
        for name, entry in self._report["nodes"].items():
            record = history.setdefault(name, Record(since=self._now))
            record.tried = self._now
            if reason := self._why_no_result(name, entry):
                record.misses, self.missed[name] = record.misses + 1, reason
                continue
            if entry["state"] == "healthy":
                self._passed(name, entry, record)
            elif record.state != "faulty" or entry["state"] == "faulty":
                record.state = entry["state"]
                record.mark = self._marks[name]._replace(evidence=self._marks[name].evidence[:300]).as_text()
            record.misses, record.build = 0, self._targets[name].build
            self._note_night(record, entry.get("pair_busbw"))

    def _why_no_result(self, name: str, entry: NodeEntry) -> str | None:
        if entry["state"] == "untested":
            return entry.get("reason", "untested")
        # Its partner was lost or failed. Only a node that has no possible partner is proven alone.
        if (
            entry["state"] == "healthy"
            and not entry.get("network_tested")
            and self._group_sizes[self._targets[name].group] > 1
        ):
            return "no partner"
        return None

    def _note_night(self, record: Record, speed: float | None) -> None:
        """One entry for each day. A failure outlasts a later pass of that day."""
        today = self._now // DAY
        if record.nights and record.nights[-1][0] == today and record.nights[-1][1] != "h" and not record.failed:
            return
        earlier = [night for night in record.nights if today - KEPT_DAYS < night[0] != today]
        record.nights = [*earlier, (today, record.state[0], speed and _short(speed))]

    def _passed(self, name: str, entry: NodeEntry, record: Record) -> None:
        cards = {card_id(gpu["uuid"], gpu["serial"], gpu["bus"]): gpu for gpu in self._gpus.get(name, ())}
        cards.pop("", None)
        if record.backend == self._report["backend"] and cards and cards.keys() < record.cards_latest.keys():
            evidence = f"It has {len(cards)} of the {len(record.cards_latest)} GPUs that it used to have."
            self.findings.append(Finding("node", (name,), "gpus-missing", evidence, _LOST_GPU_FIX))
            record.state = "suspect"
            record.mark = StoredFault(
                "gpus-missing", "gpu", self._report["backend"], self._report["started"], evidence
            ).as_text()
            return
        replaced = self._start_anew_if_replaced(name, record, cards)
        if not replaced and (fault := record.fault) and fault.release_blocker(name, self._conclusion):
            return
        record.state, record.mark, record.proven = "healthy", "", self._now
        # Beside a node of another kind, its speed is that node's.
        speed = entry.get("pair_busbw")
        if speed and self._class_sizes[entry.get("speed_class")] > 1:
            record.best = _best(record.best, speed)
            earlier = [
                night[2] for night in record.nights if night[1] == "h" and night[2] and night[0] != self._now // DAY
            ]
            self.hints += self._decline(name, "Its speed in a pair", [*earlier, speed], record.best)
        record.cards_best = {card: record.cards_best.get(card, {}) for card in cards}
        record.cards_latest = {card: record.cards_latest.get(card, {}) for card in cards}
        for card, gpu in cards.items():
            self._note_card(record, card, gpu)

    def _start_anew_if_replaced(self, name: str, record: Record, cards: Mapping[str, GpuEntry]) -> bool:
        facts, backend = self._report["node_facts"][name], self._report["backend"]
        cpu, models = str(facts["cpu"]), dict(Counter(facts["gpus"]))  # type: ignore[call-overload]
        hardware = self._targets[name].hardware
        other_cards = bool(cards and record.cards_latest) and record.cards_latest.keys().isdisjoint(cards)
        same_way = record.backend == backend
        replaced = same_way and (other_cards or (record.cpu, record.models, record.hardware) != (cpu, models, hardware))
        if replaced or not same_way:
            record.best, record.cards_best, record.cards_latest = [], {}, {}
        if replaced:
            record.nights = []
        record.cpu, record.models, record.hardware, record.backend = cpu, models, hardware, backend
        return replaced

    def _note_card(self, record: Record, card: str, gpu: GpuEntry) -> None:
        best, latest = record.cards_best[card], record.cards_latest[card]
        for figure, value in gpu["figures"].items():
            if figure in _SPEEDS:
                best[figure] = _best(best.get(figure, []), value)
                latest[figure] = [*latest.get(figure, []), _short(value)][-_TREND_NIGHTS:]
                self.hints += self._decline(
                    gpu["node"], f"{figure} of GPU {gpu['index']}", latest[figure], best[figure]
                )
            elif figure in _COUNTERS:
                before, latest[figure] = latest.get(figure, [value])[-1], [value]
                if value > before + _COUNTERS[figure]:
                    evidence = f"{figure} of GPU {gpu['index']} rose from {before:g} to {value:g} since its last turn."
                    self.hints.append(Finding("gpu", (gpu["node"],), "errors-growing", evidence))

    def _decline(self, node: str, what: str, values: list[float], best: list[float]) -> Iterator[Finding]:
        """Half the loss that would fail it, over several turns."""
        latest = values[-_TREND_NIGHTS:]
        usual = statistics.median(latest)
        if len(latest) == _TREND_NIGHTS and usual < (1 - METHODS[self._report["backend"]].margin / 2) * norm(best):
            evidence = f"{what} was {usual:.4g} over its last {_TREND_NIGHTS} turns, and used to be {norm(best):.4g}."
            yield Finding("node", (node,), "declining", evidence)


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _best(best: list[float], value: float) -> list[float]:
    """A figure joins only if it does not lower the norm by much, so a decline cannot drag the norm along."""
    if best and value < _JOINS * norm(best):
        return best
    return sorted([*best, _short(value)], reverse=True)[:KEPT_FIGURES]
