"""How each node's figures moved during a burn-in, in a number of points that does not grow with its length."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypedDict

from .assessment import Assessment

MOST_POINTS = 48
# For each figure, how to pick the worst of a node's GPUs, and of several cycles.
WORST: dict[str, Callable[[Iterable[float]], float]] = {
    "temperature": max,
    "clock": min,
    "power": max,
    "burn_tflops": min,
    "uncorrected_errors": max,
    "pcie_replays": max,
}


class Point(TypedDict):
    # When its last cycle ended.
    seconds: float
    # By figure, then by node.
    figures: dict[str, dict[str, float]]


class Timeline:
    def __init__(self) -> None:
        self.points: list[Point] = []
        self._cycles_in_a_point, self._cycles = 1, 0

    def add(self, seconds: float, assessments: Iterable[Assessment]) -> None:
        point = Point(seconds=round(seconds, 1), figures={name: {} for name in WORST})
        for assessment in assessments:
            for node, gpus in assessment.gpus.items():
                by_gpu = [assessment.figures_of(gpu) for gpu in gpus]
                for name, worst in WORST.items():
                    if known := [figures[name] for figures in by_gpu if name in figures]:
                        point["figures"][name][node] = round(worst(known), 1)
        if self._cycles % self._cycles_in_a_point:
            self.points[-1] = _joined(self.points[-1], point)
        else:
            if len(self.points) == MOST_POINTS:
                self.points = list(map(_joined, self.points[::2], self.points[1::2]))
                self._cycles_in_a_point *= 2
            self.points.append(point)
        self._cycles += 1


def _joined(earlier: Point, later: Point) -> Point:
    figures = {name: dict(values) for name, values in earlier["figures"].items()}
    for name, values in later["figures"].items():
        for node, value in values.items():
            figures[name][node] = WORST[name]((value, figures[name].get(node, value)))
    return Point(seconds=later["seconds"], figures=figures)
