"""Running a probe: launch once, play each group's plan, and always give the nodes back."""

from __future__ import annotations

import contextlib
import math
import resource
import time
from collections.abc import Callable
from datetime import timedelta

from .._base.lifetime import Stop
from .._base.task import Error, Task
from .._base.text import listing, plural
from .jobs import Jobs
from .launch.base import Conclusion, Launcher, NodeSelection
from .plan import rounds, transport
from .plan.burn_in import BurnIn
from .plan.ledger import Ledger
from .plan.trials import Outcome, Plan, Trial
from .report import document
from .report.schema import BurnInEntry, Report, Round
from .session import AgentsLost, Session
from .settings import RunSettings

# A round that lost an agent proves nothing, so the group starts again without it.
_ATTEMPTS = 3
_PROGRESS_SECONDS = 30


class ProbeRunner:
    def __init__(
        self,
        settings: RunSettings,
        task: Task,
        opener: contextlib.AbstractContextManager[Launcher],
        narrow: Callable[[NodeSelection], None] | None = None,
    ) -> None:
        """`narrow` chooses among the selected nodes before any agent starts."""
        self._narrow = narrow
        # For each node, the checks that would have shown a fault of their kind.
        self.proven: dict[str, set[str]] = {}
        self._settings, self._task, self._jobs, self._opener = settings, task, Jobs(settings), opener
        self._selection = NodeSelection(findings=list(settings.known_findings))
        self._ledgers: dict[str, Ledger] = {}
        self._rounds: list[Round] = []
        self._burn_in = BurnInEntry(seconds=0, cycles=0, interrupted=False, curves=[])

    def run(self) -> Report:
        started = time.time()
        allow_many_files()
        with contextlib.ExitStack() as stack:
            launcher = None
            try:
                launcher = stack.enter_context(self._opener)
                self._probe(launcher)
            except Error as error:
                self._selection.problem([], "probe-error", str(error))
            except Stop:
                if not self._settings.duration:
                    raise
                self._burn_in["interrupted"] = True
                evidence = (
                    f"The burn-in was stopped after {self._burn_in['seconds']:g} of {self._settings.duration:g} s."
                )
                self._selection.problem([], "interrupted", evidence)
            report = document.build(
                self._settings,
                self._selection,
                self._ledgers,
                self._rounds,
                self._jobs.failures,
                started,
                self._burn_in,
            )
            self.proven = {node: checks for ledger in self._ledgers.values() for node, checks in ledger.proven.items()}
            try:
                if launcher and report["nodes"] and not self._burn_in["interrupted"]:
                    launcher.act(Conclusion(report, self.proven))
            except Error as error:
                raise Error(f"The probe ended, but its nodes could not be marked. {error}", report=report) from None
        return report

    def _probe(self, launcher: Launcher) -> None:
        selection, session = self._selection, None
        try:
            launcher.select(selection)
            if self._narrow:
                self._narrow(selection)
            if not selection.available():
                return
            self._task.progress(f"Starting agents on {plural(len(selection.available()), 'node')}")
            session = Session(launcher.start(selection), self._jobs)
            session.greet(self._settings.start_timeout)
            self._note_lost(launcher, session, "agent-start")
            for group in dict.fromkeys(target.group for target in selection.available()):
                self._probe_group(launcher, session, group)
            if self._settings.duration:
                self._burn(launcher, session)
        finally:
            launcher.stop(agents_ended=bool(session and session.close()))

    def _probe_group(self, launcher: Launcher, session: Session, group: str) -> None:
        for __ in range(_ATTEMPTS):
            targets = [target for target in self._selection.available() if target.group == group]
            ledger = self._ledgers[group] = Ledger(targets, self._settings.policy)
            try:
                _play(rounds.probe(ledger), lambda trials: self._round(session, trials))
            except AgentsLost:
                self._note_lost(launcher, session, "agent-lost")
                del self._ledgers[group]
            else:
                self._selection.skipped.update(ledger.busy)
                self._selection.problems += transport.withdraw_if_undriven(ledger)
                return

    def _burn(self, launcher: Launcher, session: Session) -> None:
        duration, start, told = self._settings.duration, time.monotonic(), (-math.inf, 0)
        burn_in = BurnIn(list(self._ledgers.values()), duration)

        def spent() -> float:
            return time.monotonic() - start

        try:
            while burn_in.nodes() and spent() < duration:
                try:
                    _play(burn_in.cycle(spent), session.run)
                except AgentsLost:
                    self._note_lost(launcher, session, "agent-lost")
                    for node in session.lost:
                        burn_in.drop(node)
                left = len(burn_in.nodes())
                if spent() - told[0] > _PROGRESS_SECONDS or left != told[1]:
                    told = spent(), left
                    self._task.progress(
                        f"Burn-in: {timedelta(seconds=round(spent()))} of {timedelta(seconds=duration)}, "
                        f"{plural(burn_in.cycles, 'cycle')}, {plural(left, 'node')} still passing"
                    )
        finally:
            self._burn_in.update(
                {"seconds": round(spent()), "cycles": burn_in.cycles, "curves": burn_in.timeline.points}
            )

    def _round(self, session: Session, trials: list[Trial]) -> list[Outcome]:
        start = time.monotonic()
        outcomes = session.run(trials)
        seconds, purpose = time.monotonic() - start, listing(dict.fromkeys(trial.purpose for trial in trials))
        failed = ["+".join(outcome.trial.nodes[:3]) for outcome in outcomes if not outcome.ok]
        nodes = dict.fromkeys(node for trial in trials for node in trial.nodes)
        self._rounds.append(
            {
                "purpose": purpose,
                "nodes": len(nodes),
                "trials": len(trials),
                "failed": len(failed),
                "seconds": round(seconds, 2),
            }
        )
        who = " and ".join(nodes) if len(nodes) < 3 else plural(len(nodes), "node")
        result = f"failed on {listing(failed, 4)}" if failed else "done"
        self._task.progress(f"Round {len(self._rounds)}, {purpose} ({who}): {result} in {seconds:.1f} s")
        return outcomes

    def _note_lost(self, launcher: Launcher, session: Session, cause: str) -> None:
        for target in self._selection.available():
            if target.name in session.lost:
                evidence = f"{session.lost[target.name]} {launcher.why_lost(target.name)}".strip()
                self._selection.problem([target.name], cause, evidence[-1500:])


def _play(plan: Plan[None], run: Callable[[list[Trial]], list[Outcome]]) -> None:
    with contextlib.closing(plan), contextlib.suppress(StopIteration):
        trials = next(plan)
        while True:
            trials = plan.send(run(trials))


def allow_many_files() -> None:
    """Each agent takes one or two, and the usual soft limit is 1,024."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (65536 if hard == resource.RLIM_INFINITY else hard, hard))
