"""Self-contained HTML pages: the templates in pages/, with everything escaped, and their charts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ..module_utils._base.task import Json
from ..module_utils._base.text import listing, printable

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 610, 15, 245
_MOST_TICKS = 12


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "pages")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["listing"] = listing
    return printable(environment.get_template(template).render(**values))


def chart(series: Mapping[str, Sequence[tuple[Any, float]]], steps: Sequence[Any], label: Callable[[Any], str]) -> Json:
    """Where to draw lines whose x values are `steps`, evenly spaced, on a y axis from zero."""
    highest = max((y for points in series.values() for __, y in points), default=0) or 1
    unit = 10 ** math.floor(math.log10(highest / 4))
    tick = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor * 4 >= highest)
    xs = {step: round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(steps), 1) for index, step in enumerate(steps)}

    def height(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / (4 * tick), 1)

    return {
        "lines": {
            name: [(xs[x], height(y), f"{label(x)}: {y:.4g}") for x, y in points] for name, points in series.items()
        },
        "x_ticks": [(xs[step], label(step)) for step in steps[:: math.ceil(len(steps) / _MOST_TICKS) or 1]],
        "y_ticks": [(height(tick * index), f"{tick * index:.4g}") for index in range(5)],
    }
