"""Large clusters: thousands of Node objects on the real API server, a thousand agents, and a thousand cases."""

import json
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from unit.test_patrol import Nights

from lab.driver import Ansible, running_lab
from lab.layout import KUBECONFIG
from plugins.module_utils._base.task import Task
from plugins.module_utils._kube.client import connect
from plugins.module_utils._kube.connection import Access
from plugins.module_utils._patrol.stores import ConfigMaps, editing

from .against_peer import lab_with_peer, peer_play
from .bulk import add_nodes
from .timing import alone, side_by_side, with_memory


def _requests(lab):
    lines = lab.kubectl("get", "--raw", "/metrics").splitlines()
    return sum(
        float(line.split()[-1])
        for line in lines
        if line.startswith("apiserver_request_total") and ('"GET"' in line or '"LIST"' in line)
    )


def nodes(turns):
    _grow(turns, (1000, 5000), kernel_options=0)


def features(turns):
    """With NodeFeatures as large as real NFD makes them."""
    _grow(min(turns, 3), (200,), kernel_options=10_000)


def patrol(turns):
    """Every node has 90 nights of history. Only the two real ones are idle."""
    with running_lab("--nodes", 2, "--cards", "MI300X") as lab:
        lab.converge().passed()
        lab.fault("controllers")
        add_nodes(lab, ["gpu-1"], range(5000), cordoned=True)
        nights = Nights()
        for __ in range(90):
            nights.probe(gpus=8)
        now = int(time.time())
        record = replace(nights.history["n0"], proven=now, tried=now)
        with (
            connect(Access(kubeconfig=str(KUBECONFIG))) as client,
            editing(ConfigMaps(client, Task(), "default")) as history,
        ):
            history.update({f"z-{number}": record for number in range(5000)})
        for title in ("The first patrol, which gives each its condition", "A later patrol"):
            before = lab.written("nodes")
            seconds, megabytes = with_memory(lab, "playbooks/patrol.yml")
            rounds = sum(item["seconds"] for item in json.loads((lab.reports / "ddp_probe.json").read_text())["rounds"])
            written = len(lab.written("nodes").items() - before.items())
            print(
                f"{title}, on 5,000 nodes: {seconds:.1f} s with {rounds:.1f} s of rounds, {megabytes:.0f} MB, "
                f"{written} nodes written"
            )


def _grow(turns, counts, kernel_options):
    with lab_with_peer("--nodes", 1, "--cards", "MI300X") as lab:
        lab.converge().passed()
        # The controllers would find that the copies have no kubelet, and take them down.
        lab.fault("controllers")
        (lab.folder / "info.yml").write_text(
            json.dumps(
                [{"hosts": "localhost", "gather_facts": False, "tasks": [{"gpuready.cluster.cluster_info": {}}]}]
            )
        )
        for have, count in zip((0, *counts), counts, strict=False):
            add_nodes(lab, ["gpu-1"], range(have, count), kernel_options)
            side_by_side(
                f"cluster_info on {count} nodes",
                min(turns, 3),
                lambda: lab.play(lab.folder / "info.yml").passed(),
                lambda: peer_play(lab, "info.yml"),
            )
            for title, arguments in (
                ("cluster_info", [lab.folder / "info.yml"]),
                ("No-change site.yml", ["site.yml", "--skip-tags", "ddp_probe"]),
            ):
                before = _requests(lab)
                seconds, megabytes = with_memory(lab, *arguments)
                print(
                    f"{title} on {count} nodes: {seconds:.1f} s, {megabytes:.0f} MB, "
                    f"{_requests(lab) - before:.0f} reads",
                    flush=True,
                )


def agents(_turns):
    """The agents are real processes on real pipes that answer at once, so the time is the controller's and theirs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "python")
        python.write_text(f'#!/bin/sh\nexec {sys.executable} -S {Path(__file__).parent}/quick_agent.py "$3"\n')
        python.chmod(0o755)
        runner, names = Ansible(folder), [f"n{number}" for number in range(1024)]
        settings = {"ddp_probe_launcher": "local", "ddp_probe_backend": "gloo", "ddp_probe_python": str(python)}
        __, megabytes = with_memory(runner, "playbooks/probe.yml", ddp_probe_nodes=names, **settings)
        rounds = json.loads((runner.reports / "ddp_probe.json").read_text())["rounds"]
        print(
            f"1024 agents: the longest of {len(rounds)} rounds takes "
            f"{max(item['seconds'] for item in rounds)} s; {megabytes:.0f} MB"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def sweep(turns):
    with running_lab("--nodes", 1, "--slurm") as lab:
        settings = {
            "slurm_sweep_dir": str(lab.folder),
            "slurm_sweep_command": ["true", "{n}"],
            "slurm_sweep_matrix": {"n": list(range(1000))},
        }
        start = time.monotonic()
        lab.play("playbooks/sweep.yml", **settings).passed()
        print(f"A sweep of 1000 cases that do nothing: {(time.monotonic() - start) / 1000:.3f} s for each", flush=True)
        alone("Collecting it", turns, lambda: lab.play("playbooks/sweep.yml", **settings).passed())
        alone(
            "Collecting it through SSH",
            turns,
            lambda: lab.play("playbooks/sweep.yml", gpuready_hosts="login", **settings).passed(),
        )
        huge = {**settings, "slurm_sweep_matrix": {name: list(range(100)) for name in "nabcd"}}
        alone("Refusing 10 billion cases", turns, lambda: lab.play("playbooks/sweep.yml", **huge).failed("the limit"))


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (nodes, features, patrol, agents, sweep)}
