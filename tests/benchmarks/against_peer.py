"""Our playbooks beside kubernetes.core playbooks that do the same, in the lab."""

import contextlib
import functools
import json
import subprocess
import sys
from pathlib import Path

from lab.driver import running_lab
from lab.layout import CHART_REPOSITORY, PROGRAMS, TORCH_IMAGE, node_names
from lab.shell import run, until

from .timing import alone, side_by_side

PLAYBOOKS = Path(__file__).parent / "peer"
PEER = PROGRAMS / "peer"


def lab_with_peer(*options):
    if not PEER.exists():
        # The `ansible` package bundles kubernetes.core.
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", PEER, "ansible==12.3.0")
    return running_lab(*options)


def peer_play(lab, playbook, **variables):
    env = {"ANSIBLE_COLLECTIONS_PATH": str(PEER), "ANSIBLE_PIPELINING": "1"}
    return lab.play(PLAYBOOKS / playbook, env=env, **variables).passed()


def _quiet(lab):
    until("the last run's pods to go", lambda: not lab.names("pods"))


def reconverge(turns):
    with lab_with_peer() as lab:
        lab.converge().passed()
        # The peer is given the very releases and objects that are there, so that it too has nothing to change.
        wanted = {
            "charts": CHART_REPOSITORY,
            "chart_values": {
                name: json.loads(run("helm", "get", "values", name, "-n", release["namespace"], "-o", "json"))
                for name, release in lab.releases().items()
            },
            "objects": [
                {
                    **{key: value for key, value in item.items() if key != "status"},
                    "metadata": {
                        key: item["metadata"][key] for key in ("name", "namespace") if key in item["metadata"]
                    },
                }
                for item in lab.get("nodefeaturerules,configmaps,deviceconfigs", "-A", "-l", "gpuready.cluster/owner")[
                    "items"
                ]
            ],
        }
        peer_play(lab, "converge.yml", **wanted)

        def unchanged(play):
            assert play.passed().changed == 0, play.output

        side_by_side(
            "No-change run of NFD and AMD",
            turns,
            lambda: unchanged(lab.converge()),
            lambda: unchanged(peer_play(lab, "converge.yml", **wanted)),
        )
        alone("The same with shipped modules", turns, lambda: unchanged(lab.converge(gpuready_in_process=False)))


def probe(turns):
    with lab_with_peer() as lab:
        for title, ddp in (("Probe of 4 nodes", 0), ("The same, where the peer does a DDP step too", 1)):
            rounds = [{"groups": [node_names(4)], "elements": 1, "repeats": 1, "ddp": ddp}]
            side_by_side(
                title,
                turns,
                lambda: lab.probe().passed(),
                functools.partial(peer_play, lab, "probe.yml", image=TORCH_IMAGE, rounds=rounds),
                lambda: _quiet(lab),
            )


def culprit(turns):
    """The peer plays the rounds of our last run that cross the network, with fresh torchrun pods for each."""
    with lab_with_peer("--nodes", 8) as lab:
        lab.fault("slow", "gpu-6", "--mbit", 200)
        rounds = []

        def ours():
            play = lab.probe().failed()
            assert play.unhealthy == {"gpu-6": "faulty"}, play.output
            (group,) = play.report["record"]["groups"]
            every = ([trial["nodes"] for trial in item["trials"]] for item in group["rounds"])
            rounds[:] = [{"groups": each, "elements": 1 << 20, "repeats": 8} for each in every if len(each[0]) > 1]

        side_by_side(
            "Naming one slow node of 8",
            min(turns, 2),
            ours,
            lambda: peer_play(lab, "probe.yml", image=TORCH_IMAGE, rounds=rounds),
            lambda: _quiet(lab),
        )
        print(f"  in {len(rounds)} rounds")


# It takes a core and leaves it, each for up to three seconds.
COMES_AND_GOES = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0, 3)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0, 3))
"""


def steadiness(_turns):
    """Not a time but a count: false blames on healthy nodes, and misses of a slow one."""
    for nodes in (4, 8):
        with running_lab("--nodes", nodes) as lab, contextlib.ExitStack() as stack:
            for __ in range(4):
                process = stack.enter_context(subprocess.Popen([sys.executable, "-c", COMES_AND_GOES]))
                stack.callback(process.kill)
            reports = [lab.probe().report for __ in range(20)]
            lab.fault("slow", "gpu-3", "--mbit", 200)
            named = sum(lab.probe().unhealthy == {"gpu-3": "faulty"} for __ in range(5))
        passes = sum(report["verdict"] == "pass" for report in reports)
        print(
            f"{nodes} nodes beside four processes that come and go: {passes} of 20 healthy runs pass, "
            f"{sum(bool(report['hints']) for report in reports)} with a hint; 200 Mbit/s is named in {named} of 5",
            flush=True,
        )


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (reconverge, probe, culprit, steadiness)}
