"""Agents as the tasks of an srun. The allocation is that srun's, so it ends when srun or the agents do.

Inside a user's own allocation the srun is a step of that.
"""

from __future__ import annotations

import contextlib
import math
import secrets
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...._base.task import Error, Task
from ...._slurm import commands, topology
from ...._slurm.commands import Allocation, Host, Job
from ...._slurm.topology import Part
from ...channel import Agent
from ...health import quarantine
from ...health.drains import Drains
from ...health.faults import StoredFault
from ..base import Conclusion, NodeSelection
from ..process import Process, ProcessLauncher
from ..settings import Settings
from . import node_choice

# The job's time limit, with room to find faults. Testing every pair takes a round for each node on top.
_MINUTES, _ROUNDS_A_MINUTE = 60, 2
# What healthy nodes need. Backfill starts the job in any gap of this length, and gives it as much of the rest as fits.
_PROBE_MINUTES = 5
# How long to wait for a gap. The backfill scheduler looks for one every 30 s by default.
_GAP_SECONDS = 75


class _Shape(NamedTuple):
    """One job asks for the same on each of its nodes."""

    gpus: int
    cpus: int
    part: Part = Part()
    # Another job is to start on these nodes, so ours may not fit before it.
    planned: bool = False
    reservation: str | None = None


@dataclass
class _Srun:
    name: str
    process: Process
    # Empty until the job runs, where Slurm chooses them.
    nodes: list[str]
    # Whether it gives its nodes up as busy, rather than queue for them.
    yields: bool


class SlurmLauncher(ProcessLauncher):
    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(settings)
        self._task, self._drains = task, Drains()
        self._hosts: dict[str, Host] = {}
        self._allocation: Allocation | None = None
        # The nodes that we hold, and those of them that this run tests again.
        self._held: dict[str, StoredFault] = {}
        self._retested: set[str] = set()
        self._sruns: list[_Srun] = []
        self._parts: dict[str, Part] = {}
        self._builds: dict[str, str] = {}
        self._named: list[str] = []

    def select(self, selection: NodeSelection) -> None:
        settings, rows = self._settings, commands.hosts()
        selection.cluster = commands.cluster_name()
        self._hosts = {host.name: host for host in rows}
        self._held = dict(self._drains.state().held)
        selection.everyone = {host.name for host in rows if not host.asleep}
        self._parts, self._builds = topology.parts(), commands.builds() if settings.yielding else {}
        named = self._named = node_choice.named(settings, rows)
        # A patrol that scrontab starts is not there to probe its own job's node.
        allocation = None if settings.yielding else commands.own_allocation()
        if allocation and (inside := node_choice.within(allocation, named, settings)):
            self._select_in(allocation, inside, selection)
            return
        chosen = [self._hosts[name] for name in named] or node_choice.candidates(settings, rows)
        if settings.partners:
            chosen += [host for host in node_choice.candidates(settings, rows) if host.name not in named]
        if settings.node_count and not named and chosen:
            self._let_slurm_choose(settings.node_count, chosen, selection)
            return
        for host in chosen:
            self._enrol(selection, host)
            if settings.quarantine and host.name in self._held and host.state in ("drained", "maint", "idle"):
                self._retested.add(host.name)
            elif host.name in self._held:
                selection.skipped[host.name] = f"{host.state}, in quarantine for {self._held[host.name].cause}"
            elif reason := node_choice.reason_to_skip(host, host.name in named, settings):
                selection.skipped[host.name] = reason

    def _enrol(self, selection: NodeSelection, host: Host) -> None:
        selection.targets[host.name] = node_choice.target(
            host, host.name in self._held, self._parts.get(host.name, Part()).fabric, self._builds.get(host.name, "")
        )

    def _select_in(self, allocation: Allocation, names: list[str], selection: NodeSelection) -> None:
        self._allocation = allocation
        selection.notes.append(f"The probe ran inside job {allocation.job}, on that job's nodes and GPUs.")
        for name in names:
            self._enrol(selection, self._hosts[name])
            whole, gpus = selection.targets[name], allocation.gpus[name]
            # The job may have only some of a node's GPUs, and its own work may be running on them.
            selection.targets[name] = replace(
                whole, hardware=f"{whole.hardware} {gpus}", gpus=gpus or None, unscheduled=True
            )
            if not gpus and self._settings.policy.backend == "nccl":
                fix = "Ask for GPUs in that job. To probe other nodes from it, name them or their partition."
                selection.problem([name], "no-gpus", f"Job {allocation.job} has no GPU there.", fix)

    def _let_slurm_choose(self, count: int, hosts: list[Host], selection: NodeSelection) -> None:
        gpus = Counter(host.gpus for host in hosts).most_common(1)[0][0]
        cpus = commands.usable_cpus(self._settings.placement.partition)
        self._submit(count, _Shape(gpus, min(cpus[host.name] for host in hosts if host.gpus >= gpus)), [])
        self._wait(selection)

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        if self._allocation:
            names = [target.name for target in selection.available()]
            self._srun(len(names), [f"--jobid={self._allocation.job}", "--overlap"], names, yields=False)
        elif not self._sruns:
            for shape, names in self._shapes(selection).items():
                self._submit(len(names), shape, names)
            self._wait(selection)
        if any(self._hosts[name].asleep for srun in self._sruns for name in srun.nodes):
            # A cloud node gets its address when it boots.
            self._hosts = {host.name: host for host in commands.hosts()}
        available = {target.name for target in selection.available()}
        return {
            name: Agent(srun.process, self._hosts[name].address)
            for srun in self._sruns
            for name in srun.nodes
            if name in available
        }

    def _shapes(self, selection: NodeSelection) -> dict[_Shape, list[str]]:
        cpus = commands.usable_cpus(self._settings.placement.partition)
        shapes: dict[_Shape, list[str]] = {}
        for target in selection.available():
            host = self._hosts[target.name]
            try:
                reservation = (
                    self._drains.open_for_test(host, self._held[host.name]) if host.name in self._retested else None
                )
            except Error as error:
                selection.skipped[host.name] = f"in quarantine, and it cannot be reserved for a test. {error}"
            else:
                planned = host.state == "planned" and host.name not in self._named
                part = self._parts.get(host.name, Part())
                shapes.setdefault(_Shape(host.gpus, cpus[host.name], part, planned, reservation), []).append(host.name)
        return shapes

    def _submit(self, count: int, shape: _Shape, names: list[str]) -> None:
        settings = self._settings
        extra = math.ceil(settings.duration / 60) + (count // _ROUNDS_A_MINUTE if settings.policy.all_pairs else 0)
        needed = _MINUTES + extra
        longest = commands.longest_job(settings.placement.partition) or needed
        if settings.duration and 60 * (longest - _PROBE_MINUTES) < settings.duration:
            raise Error(
                f"The partition ends a job after {longest} minutes, which is too soon for ddp_probe_duration and "
                f"{_PROBE_MINUTES} minutes for the probe itself."
            )
        flags = [
            *settings.placement.flags,
            f"--time={min(needed, longest)}",
            f"--time-min={min(_PROBE_MINUTES + extra, longest)}",
            # With --exclusive, srun gives its step only the CPUs that it asks for, and all ranks would share one.
            *("--exclusive", f"--cpus-per-task={shape.cpus}", "--mem=0"),
            # This also ends an srun that outlives us in the queue.
            f"--immediate={settings.start_timeout + 5}",
        ]
        if shape.gpus:
            # By node and unbound: bound to tasks, GPUs hide from each other and NCCL loses peer access.
            flags.append(f"--gres=gpu:{shape.gpus}")
        if shape.reservation:
            flags.append(f"--reservation={shape.reservation}")
        if settings.yielding or shape.planned:
            # Behind every waiting job, it runs only where it delays none of them.
            flags.append("--nice=1000000000")
        if not names and (asleep := [name for name, host in self._hosts.items() if host.asleep]):
            flags.append(f"--exclude={','.join(asleep)}")
        self._srun(count, flags, names, yields=settings.yielding or shape.planned)

    def _srun(self, count: int, flags: list[str], names: list[str], yields: bool) -> None:
        placement, job = self._settings.placement, f"gpuready-probe-{secrets.token_hex(4)}"
        container_flags, container = placement.in_container()
        argv = [
            commands.program("srun"),
            *flags,
            *container_flags,
            *(f"--job-name={job}", f"--nodes={count}", "--ntasks-per-node=1", "--cpu-bind=none", "--quiet"),
            # One lost agent must not end the others.
            *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
        ]
        if names:
            argv.append(f"--nodelist={','.join(names)}")
        if placement.modules or placement.venv:
            argv += [*placement.shell(), "-c", placement.script(), "gpuready"]
        self._sruns.append(
            _Srun(job, self._spawn([*argv, *container, *self._command("")], commands.environment()), names, yields)
        )

    def _wait(self, selection: NodeSelection) -> None:
        """Until each job runs, or has failed or waited too long."""
        start, last_reason = time.monotonic(), ""
        waiting = list(self._sruns)
        while waiting:
            time.sleep(min(0.1 + (time.monotonic() - start) / 5, 5))
            queue = {job.name: job for job in commands.jobs([srun.name for srun in waiting])}
            for srun in list(waiting):
                job = queue.get(srun.name)
                if job and job.state == "RUNNING":
                    srun.nodes = commands.expand(job.nodes)
                    for node in set(srun.nodes) - selection.targets.keys():
                        self._enrol(selection, self._hosts[node])
                    waiting.remove(srun)
                elif job and srun.yields and time.monotonic() - start > min(_GAP_SECONDS, self._settings.start_timeout):
                    selection.skipped.update(
                        dict.fromkeys(srun.nodes, f"busy: no gap before the next job ({job.reason})")
                    )
                    commands.run("scancel", job.id)
                    waiting.remove(srun)
                elif not srun.process.running or time.monotonic() - start > self._settings.start_timeout:
                    self._give_up(selection, srun, job)
                    waiting.remove(srun)
                elif job and job.reason not in (last_reason, "None"):
                    last_reason = job.reason
                    self._task.progress(f"Job {job.id} is queued: {job.reason}")

    def _give_up(self, selection: NodeSelection, srun: _Srun, job: Job | None) -> None:
        if srun.process.running:
            evidence = (
                f"The job was still queued after {self._settings.start_timeout} s: {job.reason if job else 'unknown'}."
            )
            selection.problem(srun.nodes, "queued", evidence)
        else:
            said = " ".join((srun.process.receive() or b"").decode(errors="replace").split())
            selection.problem(
                srun.nodes, "agent-start", f"srun ended: {said[-1000:]}", "Correct what the message names."
            )

    def stop(self, agents_ended: bool) -> None:
        super().stop(agents_ended)
        for srun in self._sruns:
            with contextlib.suppress(Error):
                commands.run("scancel", f"--name={srun.name}")
        self._drains.close_again()

    def act(self, conclusion: Conclusion) -> None:
        quarantine.settle(self._drains, conclusion, self._settings, self._task)
        if self._settings.quarantine:
            # A killed run's reservation would keep a node closed after its administrator has resumed it.
            taken_over = self._drains.state().taken_over
            self._drains.drop_reservations((node, mark) for node, (mark, __) in taken_over.items())
