"""Self-contained HTML pages: the templates in pages/, with everything escaped, and their charts."""

from __future__ import annotations

import itertools
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from ..module_utils._base.text import listing, printable

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 610, 15, 245
_MOST_TICKS = 12
_WIDE = 10


def render(template: str, **values: Any) -> str:
    # This also reads from inside ddp_probe.pyz.
    loader = jinja2.FunctionLoader(lambda name: (pkgutil.get_data(__name__, f"pages/{name}") or b"").decode())
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["listing"] = listing
    return printable(environment.get_template(template).render(**values))


class Chart(NamedTuple):
    # For each series, its unbroken stretches. A point is x, y and its label.
    lines: dict[str, list[list[tuple[float, float, str]]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _linear_ticks(highest: float) -> list[float]:
    unit = 10 ** math.floor(math.log10(highest / 4))
    tick = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor * 4 >= highest)
    return [tick * index for index in range(5)]


def _powers_of_ten(lowest: float, highest: float) -> list[float]:
    first, last = math.floor(math.log10(lowest)), math.ceil(math.log10(highest))
    step = math.ceil((last - first) / 6)
    return [10.0**power for power in range(first, last + step, step) if power < 309]


def chart(
    series: Mapping[str, Sequence[tuple[Any, float]]],
    steps: Sequence[Any],
    label: Callable[[Any], str],
    log_if_wide: bool = False,
) -> Chart:
    """Where to draw lines whose x values are `steps`, evenly spaced. A line breaks at a step that it lacks.

    The y axis starts at zero. With `log_if_wide` it is logarithmic where the small values would lie on the axis.
    """
    values = [y for points in series.values() for __, y in points]
    logarithmic = log_if_wide and bool(values) and max(values) > _WIDE * min(values) > 0
    ticks = _powers_of_ten(min(values), max(values)) if logarithmic else _linear_ticks(max(values, default=0) or 1)
    scale: Callable[[float], float] = math.log10 if logarithmic else float
    xs = {step: round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(steps), 1) for index, step in enumerate(steps)}

    def height(value: float) -> float:
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    def stretches(points: dict[Any, float]) -> list[list[tuple[float, float, str]]]:
        runs = (list(run) for present, run in itertools.groupby(steps, points.__contains__) if present)
        return [[(xs[x], height(points[x]), f"{label(x)}: {points[x]:.4g}") for x in run] for run in runs]

    return Chart(
        {name: stretches(dict(points)) for name, points in series.items()},
        [(xs[step], label(step)) for step in steps[:: math.ceil(len(steps) / _MOST_TICKS) or 1]],
        [(height(tick), f"{tick:.4g}") for tick in ticks],
    )
