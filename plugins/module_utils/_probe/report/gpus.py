"""What the report says of each GPU, and what it could not tell."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from ..._base.cause import RAILS
from ..._base.data import grouped
from ..._base.text import listing
from ..plan.assessment import Assessment, State
from ..plan.checks import Source, checks_from
from ..plan.expected import Overrides, names_model
from ..plan.gpus import Gpu
from ..plan.outcomes import rounded
from .schema import GpuEntry

# Cards of one model say the same things, and have the same floors.
_rounded = functools.lru_cache(maxsize=4096)(rounded)


def entries(assessments: Iterable[Assessment]) -> list[GpuEntry]:
    return [
        _entry(assessment, gpu)
        for assessment in assessments
        for node in assessment.targets
        for gpu in assessment.gpus.get(node, [])
    ]


def _entry(assessment: Assessment, gpu: Gpu) -> GpuEntry:
    place, card = (gpu.node, gpu.number), gpu.card
    figures = assessment.figures_of(gpu)
    found = assessment.gpu_causes.get(place)
    causes = [cause for cause in dict.fromkeys(found) if cause not in assessment.policy.waived] if found else []
    verdict: State = "healthy" if "tflops" in figures else "untested"
    if causes:
        verdict = "faulty" if assessment.states.get(gpu.node) == "faulty" else "suspect"
    return GpuEntry(
        node=gpu.node,
        index=gpu.number,
        model=gpu.model,
        bus=card["bus"] if card else "",
        serial=card["serial"] if card else "",
        uuid=card["uuid"] if card else "",
        verdict=verdict,
        causes=causes,
        figures=figures,
        floors={name: _rounded(floor) for name, floor in assessment.floors.get(place, {}).items()},
        unread=_unread(gpu, figures),
    )


def _unread(gpu: Gpu, figures: dict[str, float]) -> list[str]:
    unread = [name for name, value in gpu.card["state"].items() if value is None] if gpu.card else ["card"]
    if "tflops" in figures:
        unread += [check.name for check in checks_from(Source.EACH_GPU) if check.name not in figures]
    return unread


def notes(gpus: Sequence[GpuEntry], overrides: Overrides) -> Iterator[str]:
    if lacking := [gpu for gpu in gpus if gpu["unread"]]:
        names = sorted({name for gpu in lacking for name in gpu["unread"]})
        nodes = dict.fromkeys(gpu["node"] for gpu in lacking)
        yield f"On {listing(nodes)}, these could not be read, and were not judged: {', '.join(names)}."
    unknown = (gpu for gpu in gpus if "tflops" in gpu["figures"] and not gpu["floors"].keys() - {RAILS})
    for alike in grouped(unknown, lambda gpu: gpu["model"]):
        judged = "only compared with its peers" if len(alike) > 2 else "not judged, for lack of peers too"
        yield f"There are no expected figures for {alike[0]['model']}, so its speed was {judged}. See ddp_probe_floors."
    models = {gpu["model"] for gpu in gpus if "tflops" in gpu["figures"]}
    if unused := [name for name in overrides if not any(names_model(name, model) for model in models)]:
        yield f"ddp_probe_floors names {listing(unused)}, but no such GPU was measured."
