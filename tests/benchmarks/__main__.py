"""Run the benchmarks: `make benchmark`, or `make benchmark ONLY=probe`. docs/performance.md has the last figures."""

import argparse

from . import against_peer, at_scale, interfaces, offline

BENCHMARKS = {**against_peer.BENCHMARKS, **at_scale.BENCHMARKS, **interfaces.BENCHMARKS, **offline.BENCHMARKS}

parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--turns", type=int, default=5, help="runs of each side")
options = parser.parse_args()
for name in set(options.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {name}")
for name in options.names or BENCHMARKS:
    BENCHMARKS[name](options.turns)
