"""Agents as the tasks of an srun. The allocation is that srun's, so it ends when srun or the agents do."""

from __future__ import annotations

import contextlib
import re
import secrets
import time
from collections import Counter

from ..._base.task import Change, Error, Json, Task
from ..._base.text import did_you_mean, listing
from ..._slurm import commands
from ..._slurm.commands import Host, Job
from ..plan.ledger import Target
from ..quarantine import Sentence, decide
from ..session import Link
from ..settings import Settings
from .base import Roster
from .process import Process, ProcessLauncher

_REASON = "gpuready: "
_IN_USE = ("allocated", "mixed", "completing", "reserved", "planned")
# The job's time limit. Testing every pair takes a round for each node on top.
_MINUTES, _ROUNDS_A_MINUTE = 60, 2


class SlurmLauncher(ProcessLauncher):
    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(settings)
        self._task, self._hosts = task, dict[str, Host]()
        # Job name to its nodes, or to none where Slurm chooses them.
        self._jobs: dict[str, list[str]] = {}

    def select(self, roster: Roster) -> None:
        settings, rows = self._settings, commands.hosts()
        self._hosts = {host.name: host for host in rows}
        named = [*settings.nodes, *commands.expand(settings.placement.nodelist or "")]
        if unknown := [name for name in named if name not in self._hosts]:
            raise Error(f"Slurm has no node {listing(unknown)}.{did_you_mean(unknown[0], self._hosts)}")
        reservation = settings.params["reservation"]
        chosen = [self._hosts[name] for name in named] or self._candidates(rows, reservation)
        if settings.params["node_count"]:
            usual = Counter(host.gpus for host in chosen).most_common(1)
            self._wait(roster, {self._submit(settings.params["node_count"], usual[0][0] if usual else 0, []): []})
            return
        for host in chosen:
            self._enrol(roster, host)
            # A node that was named is queued for. The others are taken only where they are idle.
            waits = host.state.startswith(_IN_USE) and bool(named or (reservation and host.state == "reserved"))
            if not (host.idle or waits):
                busy = host.state.startswith(_IN_USE)
                roster.skipped[host.name] = f"busy: {host.state}" if busy else f"{host.state} ({host.reason})"

    def _candidates(self, rows: list[Host], reservation: str | None) -> list[Host]:
        params = self._settings.params
        partitions = (params["partition"] or "").split(",")
        hosts = [
            host
            for host in rows
            if host.partition.rstrip("*") in partitions or (partitions == [""] and host.partition.endswith("*"))
        ]
        if reservation:
            reserved = set(commands.reserved_nodes(reservation))
            hosts = [host for host in hosts if host.name in reserved]
        if constraint := params["constraint"]:
            if not params["node_count"] and not re.fullmatch(r"[\w.,&|-]+", constraint):
                raise Error(
                    "With a constraint that has brackets or counts, set ddp_probe_node_count or ddp_probe_nodes."
                )
            options = [set(re.split("[,&]", option)) for option in constraint.split("|")]
            hosts = [
                host
                for host in hosts
                if params["node_count"] or any(option <= set(host.features.split(",")) for option in options)
            ]
        with_gpus = [host for host in hosts if host.gpus]
        return with_gpus if with_gpus or self._settings.policy.backend == "nccl" else hosts

    def _enrol(self, roster: Roster, host: Host) -> None:
        # Nodes whose GPUs Slurm gives another type may be another vendor's.
        model = re.search(r"gpu:([^:,(]+):", host.gres)
        group = "amd" if model and re.match(r"mi\d|amd", model[1], re.IGNORECASE) else "all"
        roster.targets[host.name] = Target(host.name, group, f"{host.gres} {host.features}", host.gpus or None)

    def start(self, roster: Roster) -> dict[str, Link]:
        if not self._jobs:
            # One request has one number of GPUs for all its nodes.
            shapes: dict[int, list[str]] = {}
            for target in roster.available():
                shapes.setdefault(self._hosts[target.name].gpus, []).append(target.name)
            self._wait(roster, {self._submit(len(names), gpus, names): names for gpus, names in shapes.items()})
        available = {target.name for target in roster.available()}
        return {
            name: Link(process, self._hosts[name].address)
            for process, names in zip(self._processes, self._jobs.values())
            for name in names
            if name in available
        }

    def _submit(self, count: int, gpus: int, names: list[str]) -> str:
        settings, placement = self._settings, self._settings.placement
        job = f"gpuready-probe-{secrets.token_hex(4)}"
        flags, container = placement.in_container()
        needed = _MINUTES + count * settings.policy.all_pairs // _ROUNDS_A_MINUTE
        limit = min(needed, commands.longest_job(settings.params["partition"]) or needed)
        argv = [
            commands.program("srun"),
            *placement.flags,
            *flags,
            *(f"--job-name={job}", f"--nodes={count}", "--ntasks-per-node=1", "--exclusive", f"--time={limit}"),
            # GPUs go by node and unbound: bound to tasks, they hide from each other and NCCL loses peer access.
            *[f"--gres=gpu:{gpus}"] * bool(gpus),
            *[f"--nodelist={','.join(names)}"] * bool(names),
            # One lost agent must not end the others. The first limit also ends an srun that outlives us in the queue.
            *(f"--immediate={settings.params['start_timeout'] + 5}", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
            *("--cpu-bind=none", "--mem=0", "--quiet"),
            *(
                [*placement.shell(), "-c", placement.script(), "gpuready"]
                if placement.modules or placement.venv
                else []
            ),
            *container,
            *self._command(""),
        ]
        self._jobs[job] = names
        self._spawn(argv, commands.environment())
        return job

    def _wait(self, roster: Roster, wanted: dict[str, list[str]]) -> None:
        """Until each job runs, or has failed or waited too long."""
        start, told = time.monotonic(), ""
        waiting = dict(zip(wanted, self._processes))
        while waiting:
            time.sleep(min(0.1 + (time.monotonic() - start) / 5, 5))
            queue = {job.name: job for job in commands.jobs(list(waiting))}
            for name, process in list(waiting.items()):
                job = queue.get(name)
                if job and job.state == "RUNNING":
                    self._jobs[name] = commands.expand(job.nodes)
                    for node in self._jobs[name]:
                        self._enrol(roster, self._hosts[node])
                elif not process.running or time.monotonic() - start > self._settings.params["start_timeout"]:
                    self._give_up(roster, wanted[name], process, job)
                else:
                    if job and job.reason not in (told, "None"):
                        told = job.reason
                        self._task.progress(f"Job {job.id} is queued: {job.reason}")
                    continue
                del waiting[name]

    def _give_up(self, roster: Roster, names: list[str], process: Process, job: Job | None) -> None:
        if process.running:
            evidence = (
                f"The job was still queued after {self._settings.params['start_timeout']} s: {job and job.reason}."
            )
            roster.problem(names, "queued", evidence, "Try later, or raise ddp_probe_start_timeout.")
        else:
            said = " ".join((process.receive() or b"").decode(errors="replace").split())
            roster.problem(names, "agent-start", f"srun ended: {said[-1000:]}", "Correct what the message names.")

    def stop(self, agents_ended: bool) -> None:
        super().stop(agents_ended)
        for job in self._jobs:
            with contextlib.suppress(Error):
                commands.run("scancel", f"--name={job}")

    def act(self, report: Json) -> None:
        """Slurm runs nothing on a drained node, so it cannot pass a probe, and is never released here."""
        if not self._settings.params["quarantine"]:
            return
        hosts = commands.hosts()
        held = {host.name: Sentence("", "", "") for host in hosts if host.reason.startswith(_REASON)}
        drained = {host.name for host in hosts if host.state.startswith(("drain", "down"))}
        decision = decide(report, held, drained, self._settings.params["quarantine_limit"])
        for name, sentence in decision.hold.items():
            commands.run("scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={_REASON}{sentence.cause}")
            self._task.record(Change("quarantine", f"Node {name}", {}, sentence._asdict()))
        decision.announce(report, self._task)
