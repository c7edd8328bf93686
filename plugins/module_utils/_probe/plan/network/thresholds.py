"""How fast a pair of like nodes must be: by the best such pair, by a floor or a baseline, and by their ports' rate."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from ...method import METHODS
from ..assessment import Assessment
from ..hardware import active_ports, rail_rate, rdma_gbit
from ..outcomes import GPUDIRECT, spread
from ..record import Sample
from ..trials import Purpose
from .graph import WORKS, Threshold

_WIDEST_MARGIN = 0.5
# A healthy rail gives 80 to 95% of its port's rate, and one at half speed under 50%.
_RATE_SHARE = 0.6
# GPUs that share a NIC divide it unevenly.
_SHARED_NIC_SHARE = 0.4
# GPUs that have lost their own NIC share another, and the slowest rank sets the pace. So this is wide.
_DEGRADED_SHARE = 0.25


def yardsticks(assessment: Assessment, peers: Sequence[str], samples: Sequence[Sample]) -> list[Sample]:
    """The samples that may set the threshold.

    Where nodes share CPUs, a gloo pair is faster alone than in a full round. There only the full rounds count.
    """
    if assessment.policy.backend == "gloo" and len(peers) > 3:
        return [sample for sample in samples if sample.purpose in (Purpose.SURVEY, Purpose.HALVES)]
    return list(samples)


def best_speed(samples: Sequence[Sample]) -> float:
    return max([sample.speed for sample in samples], default=0)


def _share(assessment: Assessment, samples: Sequence[Sample]) -> float:
    """The share of the best pair's speed that the others must reach. It is less where the good ones differ much."""
    best, noise = best_speed(samples), 0.0
    if near_best := [sample for sample in samples if sample.speed and sample.speed >= 0.75 * best]:
        jitter = statistics.median([sample.outcome.jitter for sample in near_best])
        noise = max(spread([sample.speed for sample in near_best]), jitter)
    return 1 - min(max(METHODS[assessment.policy.backend].margin, 5 * noise), _WIDEST_MARGIN)


def _threshold(least: float, share: float, floor: float) -> Threshold:
    return Threshold(max(least, floor, WORKS.least), share, floor)


def earlier_speed(assessment: Assessment, peers: Sequence[str]) -> float:
    """What the baseline says that such a pair reached, or 0."""
    baseline = assessment.policy.baseline
    return (baseline and baseline.pair_speed(peers, assessment.facts)) or 0


def users_floor(assessment: Assessment, peers: Sequence[str], samples: Sequence[Sample]) -> float:
    earlier = earlier_speed(assessment, peers)
    return max(assessment.policy.min_pair_busbw or 0, earlier and _share(assessment, samples) * earlier)


def port_floor(assessment: Assessment, peers: Sequence[str], samples: Sequence[Sample]) -> float:
    """For samples with one GPU at each end. Through sockets or host memory the port's rate is out of reach."""
    used = max(samples, key=lambda sample: sample.speed).outcome.transports_used if samples else set()
    if GPUDIRECT not in used or "sockets" in used:
        return 0
    return _RATE_SHARE * min(rail_rate(assessment.facts[node]) for node in peers)


def enforced(assessment: Assessment, port_floor: float) -> float:
    return 0 if "slow-rail" in assessment.policy.waived else port_floor


def for_pairs(assessment: Assessment, samples: Sequence[Sample], floor: float) -> Threshold:
    """The best pair is the yardstick, since a minority of slow nodes can be in nearly every pair."""
    share = _share(assessment, samples)
    return _threshold(share * best_speed(samples), share, floor)


def for_rails(assessment: Assessment, node: str, by_rail: Sequence[Sequence[Sample]], floor: float) -> list[Threshold]:
    """`node` is any of the like nodes."""
    if len(by_rail) > max(1, len(active_ports(assessment.facts[node]))):
        # Only the first two rounds have every rail at work. One rail alone has a whole NIC to itself.
        full = ([item for item in own if item.purpose in (Purpose.HALVES, Purpose.ALONE)] for own in by_rail)
        least = _SHARED_NIC_SHARE * statistics.fmean(map(best_speed, full))
        return [_threshold(least, _SHARED_NIC_SHARE, floor)] * len(by_rail)
    return [for_pairs(assessment, samples, floor) for samples in by_rail]


def for_degraded(assessment: Assessment, node: str, whole_node: str, usual_speed: float) -> Threshold:
    """For a node with fewer GPUs or ports than its peers. A waiver accepts that lack, but not every speed."""
    own, whole = assessment.facts[node], assessment.facts[whole_node]
    amounts = ((len(own["gpus"]), len(whole["gpus"])), (rdma_gbit(own), rdma_gbit(whole)))
    share = _DEGRADED_SHARE * min((min(has / usual, 1) for has, usual in amounts if usual), default=1)
    return _threshold(share * usual_speed, share, 0)
