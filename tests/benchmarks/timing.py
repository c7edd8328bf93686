"""Taking turns, and saying what came out."""

import os
import statistics
import time


def summary(seconds):
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def clock(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def alone(title, turns, call):
    print(f"{title}: {summary([clock(call) for __ in range(turns)])}", flush=True)


def side_by_side(title, turns, ours, peer, between=lambda: None):
    """The two take turns, so that both meet the same machine. `between` is not timed."""
    times = {ours: [], peer: []}
    for __ in range(turns):
        for side in times:
            between()
            times[side].append(clock(side))
    ratio = statistics.median(times[peer]) / statistics.median(times[ours])
    print(f"{title}: ours {summary(times[ours])}, peer {summary(times[peer])}: {ratio:.1f}x", flush=True)


def with_memory(runner, playbook, *arguments, **variables):
    """Run a playbook. Return its seconds, and the peak megabytes of its largest process."""
    process = runner.start(playbook, *arguments, **variables)
    with process.stdout:
        output = process.stdout.read()
    __, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, output
    return time.monotonic() - process.started, usage.ru_maxrss / 1024
