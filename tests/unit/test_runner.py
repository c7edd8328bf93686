"""The runner and its session, with agents in memory that speak the real wire format."""

import contextlib
import socket
import sys

import pytest
from unit.builders import probe_settings
from unit.simulation import Cluster

from lab.layout import ROOT
from plugins.module_utils._base.task import Error, Task
from plugins.module_utils._probe import wire
from plugins.module_utils._probe.channel import Agent
from plugins.module_utils._probe.jobs import Jobs
from plugins.module_utils._probe.launch.process import Process
from plugins.module_utils._probe.plan.record import Target
from plugins.module_utils._probe.plan.trials import Part, Purpose, Trial
from plugins.module_utils._probe.runner import ProbeRunner
from plugins.module_utils._probe.session import Session

ROW = {"collective": "all_reduce", "bytes": 1 << 30, "wrong": 0, "seconds": [0.01] * 5}


class MemoryAgent:
    """It answers at once. A socket pair gives the session something to select on."""

    def __init__(self, name, dies_in=None, fails_in=None, wrong_in=None):
        self.wrong_in = wrong_in
        self.name, self.dies_in, self.fails_in = name, dies_in, fails_in
        self.heard, self._decoder = [], wire.Decoder()
        self._near, self._far = socket.socketpair()

    def fileno(self):
        return self._near.fileno()

    def receive(self):
        return self._near.recv(1 << 16) or None

    def blocked_on(self):
        return None

    def close(self):
        self._near.close()
        self._far.close()

    def send(self, data):
        for __, message in self._decoder.feed(data):
            self.heard.append(message)
            work = message.get("job", {}).get("work")
            if message["op"] == "quit" or (self.dies_in and self.dies_in in (work, message["op"])):
                self._far.sendall(b"Killed\n")
                self._far.close()
            elif answer := self._answer(message, work):
                self._far.sendall(wire.encode(self.name, answer))

    def _answer(self, message, work):
        if message["op"] != "run":
            return {"ping": {"op": "pong"}, "listen": {"op": "ports", "ports": [7000, 7001]}}.get(message["op"])
        facts = Cluster(1, gpus=2).describe(self.name)
        result = {
            "inspect": {"facts": facts},
            "cards": {"cards": facts["cards"]},
            "compute": {"figures": {"tflops": 600}},
        }
        rank = {"node": self.name, "stage": "timing", "status": "done", "log": [], **result.get(work, {"rows": [ROW]})}
        rank["wrong"] = int(work == self.wrong_in)
        if work == self.fails_in and len(message["job"]["ranks"]) < message["job"]["meeting"]["world"]:
            rank.update(status="error", stage="init", error="Connection refused")
        return {
            "op": "result",
            "number": message["number"],
            "ranks": [{**rank, "gpu": gpu} for gpu, __ in message["job"]["ranks"]],
        }


class MemoryLauncher:
    def __init__(self, *agents):
        self.agents, self.stopped, self.concluded = agents, [], []

    def select(self, selection):
        selection.targets = {agent.name: Target(agent.name) for agent in self.agents}

    def start(self, selection):
        return {agent.name: Agent(agent, f"{agent.name}.example") for agent in self.agents}

    def why_lost(self, node):
        return "Its pod was deleted."

    def stop(self, agents_ended):
        self.stopped.append(agents_ended)
        for agent in self.agents:
            agent.close()

    def act(self, conclusion):
        self.concluded.append(conclusion)

    def probe(self):
        return ProbeRunner(probe_settings(), Task(), contextlib.nullcontext(self)).run()


def states(report):
    return {name: node["state"] for name, node in report["nodes"].items()}


def test_every_rank_of_the_last_round_gets_its_number_and_meets_at_rank_0():
    launcher = MemoryLauncher(*map(MemoryAgent, "abc"))
    report = launcher.probe()
    assert (report["verdict"], report["node_facts"]["a"]["tflops"], launcher.stopped) == ("pass", [600, 600], [True])
    jobs = [message["job"] for agent in launcher.agents for message in agent.heard if message["op"] == "run"]
    last = [job for job in jobs if job["work"] == "full"]
    assert [job["ranks"] for job in last] == [[[0, 0], [1, 1]], [[0, 2], [1, 3]], [[0, 4], [1, 5]]]
    assert {(job["meeting"]["address"], job["meeting"]["port"], job["meeting"]["world"]) for job in last} == {
        ("a.example", 7000, 6)
    }
    assert [job["meeting"]["peer"] for job in last] == ["c.example", "a.example", "a.example"]


@pytest.mark.parametrize(
    ("moment", "cause"), [("ping", "agent-start"), ("compute", "agent-lost"), ("full", "agent-lost")]
)
def test_a_lost_agent_blames_nobody_and_the_others_are_proven(moment, cause):
    report = MemoryLauncher(MemoryAgent("a"), MemoryAgent("b", dies_in=moment), MemoryAgent("c")).probe()
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert states(report) == {"a": "healthy", "b": "untested", "c": "healthy"}
    (problem,) = report["problems"]
    assert (problem["cause"], problem["evidence"]) == (cause, "The agent ended. Killed Its pod was deleted.")


def test_a_lost_agent_erases_no_finding_and_starts_nothing_again():
    launcher = MemoryLauncher(
        MemoryAgent("a", wrong_in="compute"), *map(MemoryAgent, "bc"), MemoryAgent("d", dies_in="full")
    )
    report = launcher.probe()
    assert (report["verdict"], states(report)) == (
        "fail",
        {"a": "faulty", "b": "healthy", "c": "healthy", "d": "untested"},
    )
    assert [item["purpose"] for item in report["rounds"]].count("each GPU") == 1


def test_a_wrong_result_counts_even_in_the_trial_that_lost_an_agent():
    agents = MemoryAgent("a", wrong_in="full"), MemoryAgent("b", dies_in="full")
    report = MemoryLauncher(*agents).probe()
    assert (report["verdict"], [finding["cause"] for finding in report["findings"]]) == ("fail", ["data-corruption"])


def test_a_rank_that_fails_hurries_its_partners_and_is_named():
    launcher = MemoryLauncher(*map(MemoryAgent, "abc"), MemoryAgent("d", fails_in="speed"))
    assert states(launcher.probe()) == {**dict.fromkeys("abc", "healthy"), "d": "faulty"}
    assert "hurry" in [message["op"] for message in launcher.agents[2].heard]


def test_a_launcher_that_fails_is_still_stopped_and_one_that_cannot_mark_loses_no_report():
    def fail(_):
        raise Error("No.")

    launcher = MemoryLauncher(MemoryAgent("a"))
    launcher.start = fail
    assert ([problem["cause"] for problem in launcher.probe()["problems"]], launcher.stopped) == (
        ["probe-error"],
        [False],
    )
    launcher = MemoryLauncher(MemoryAgent("a"))
    launcher.act = fail
    with pytest.raises(Error, match="could not be marked") as error:
        launcher.probe()
    assert error.value.result["report"]["verdict"] == "pass"


# As srun does, it reads a little at a time. It answers for every agent.
SRUN = """
import os, sys
sys.path.insert(0, sys.argv[1])
import wire
decoder = wire.Decoder()
while data := os.read(0, 1024):
    for name, message in decoder.feed(data):
        if message["op"] == "run":
            os.write(1, wire.encode(name, {"op": "result", "number": message["number"], "ranks": [{"status": "done"}]}))
"""


def test_a_round_of_1024_nodes_flows_through_one_pipe_without_waiting_for_pings(monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_SECONDS", 3600)
    srun, names = (
        Process([sys.executable, "-c", SRUN, str(ROOT / "probe")]),
        [f"gpu-{number}" for number in range(1024)],
    )
    try:
        session = Session({name: Agent(srun, name) for name in names}, Jobs(probe_settings()))
        outcomes = session.run(
            [Trial("compute", (Part(name, (gpu,)),), Purpose.EACH_GPU) for name in names for gpu in range(8)]
        )
    finally:
        srun.end()
        srun.close()
    assert (sum(len(ranks) for __, ranks in outcomes), session.lost) == (8192, {})
