"""Running a probe: launch once, play each group's plan, and always give the nodes back."""

from __future__ import annotations

import contextlib
import math
import resource
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone

from .._base.data import grouped
from .._base.lifetime import Stop
from .._base.task import Error, Task
from .._base.text import listing, plural
from .jobs import Jobs
from .launch.base import Conclusion, Launcher, NodeSelection
from .plan import rounds
from .plan.assessment import Assessment
from .plan.burn_in import BurnIn
from .plan.record import Record
from .plan.timeline import Timeline
from .plan.trials import Trial
from .report import document, stored_record
from .report.schema import BurnInEntry, Report
from .session import Session
from .settings import RunSettings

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
        self._settings, self._task, self._opener, self._narrow = settings, task, opener, narrow
        # For each node, the checks that would have shown a fault of their kind.
        self.proven: dict[str, set[str]] = {}
        self._selection = NodeSelection(findings=list(settings.known_findings))
        # By group.
        self._records: dict[str, Record] = {}
        self._assessments: dict[str, Assessment] = {}
        self._burn_ins: dict[str, BurnIn] = {}
        self._burn_in = BurnInEntry(seconds=0, cycles=0, interrupted=False, curves=[])
        self._start = time.monotonic()

    def run(self) -> Report:
        started = datetime.now(timezone.utc).isoformat(timespec="seconds")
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
            report = self._report(started)
            try:
                if launcher and report["nodes"] and not self._burn_in["interrupted"]:
                    launcher.act(Conclusion(report, self.proven))
            except Error as error:
                raise Error(f"The probe ended, but its nodes could not be marked. {error}", report=report) from None
        return report

    def _report(self, started: str) -> Report:
        assessments = self._assessments
        for group in self._records.keys() - assessments.keys():
            assessments[group] = rounds.judge_of(self._records[group], self._settings.policy).explain()
        self.proven = {node: checks for own in assessments.values() for node, checks in own.proven().items()}
        record = stored_record.dump(self._settings, self._selection, self._records, self._burn_ins)
        seconds, burn_in = round(time.monotonic() - self._start, 1), self._burn_in if self._settings.duration else None
        return document.build(
            self._settings, self._selection, assessments, document.Run(started, seconds, record, burn_in)
        )

    def _probe(self, launcher: Launcher) -> None:
        selection, session = self._selection, None
        try:
            launcher.select(selection)
            if self._narrow:
                self._narrow(selection)
            if not selection.available():
                return
            self._task.progress(f"Starting agents on {plural(len(selection.available()), 'node')}")
            session = Session(launcher.start(selection), Jobs(self._settings))
            session.greet(self._settings.start_timeout)
            self._note_lost(launcher, session, "agent-start")
            for targets in grouped(selection.available(), lambda target: target.group):
                record = self._records[targets[0].group] = Record(targets)
                judge = rounds.judge_of(record, self._settings.policy)
                while trials := judge.next_round():
                    self._run_round(launcher, session, [(record, trials)])
                    self._tell_of_round(record, trials)
                self._assessments[targets[0].group] = judge.explain()
            if self._settings.duration:
                self._burn(launcher, session)
        finally:
            launcher.stop(agents_ended=bool(session and session.close()))

    def _run_round(self, launcher: Launcher, session: Session, asked: Sequence[tuple[Record, list[Trial]]]) -> None:
        """Run the trials of these records at once, and add to each what came out."""
        start = time.monotonic()
        results = session.run([trial for __, trials in asked for trial in trials])
        seconds = time.monotonic() - start
        for record, __ in asked:
            own = [(trial, ranks) for trial, ranks in results if trial.parts[0].node in record.targets]
            record.add_results(own, start - self._start, seconds)
            record.lost.update(session.lost.keys() & record.targets.keys())
        self._note_lost(launcher, session, "agent-lost")

    def _tell_of_round(self, record: Record, trials: Sequence[Trial]) -> None:
        last, number = record.rounds[-1], sum(len(own.rounds) for own in self._records.values())
        purpose = listing(dict.fromkeys(trial.purpose.value for trial in trials))
        nodes = dict.fromkeys(node for trial in trials for node in trial.nodes)
        who = " and ".join(nodes) if len(nodes) < 3 else plural(len(nodes), "node")
        failed = ["+".join(outcome.trial.nodes[:3]) for outcome in last.outcomes if not outcome.ok]
        result = f"failed on {listing(failed, 4)}" if failed else "done"
        if len(last.outcomes) < len(trials):
            result += ", but an agent was lost,"
        self._task.progress(f"Round {number}, {purpose} ({who}): {result} in {last.seconds:.1f} s")

    def _burn(self, launcher: Launcher, session: Session) -> None:
        duration, start, told = self._settings.duration, time.monotonic(), (-math.inf, 0)
        self._burn_ins = {group: BurnIn(assessment, duration) for group, assessment in self._assessments.items()}
        timeline = Timeline()
        timeline.add(0, (burn_in.result for burn_in in self._burn_ins.values()))

        def spent() -> float:
            return time.monotonic() - start

        def still_passing() -> int:
            return sum(len(burn_in.nodes()) for burn_in in self._burn_ins.values())

        try:
            while still_passing() and spent() < duration:
                cycles = self._cycle(launcher, session)
                self._burn_in["cycles"] += 1
                timeline.add(spent(), cycles)
                if spent() - told[0] > _PROGRESS_SECONDS or still_passing() != told[1]:
                    told = spent(), still_passing()
                    self._task.progress(
                        f"Burn-in: {timedelta(seconds=round(spent()))} of {timedelta(seconds=duration)}, "
                        f"{plural(self._burn_in['cycles'], 'cycle')}, {plural(still_passing(), 'node')} still passing"
                    )
        finally:
            self._burn_in.update({"seconds": round(spent()), "curves": timeline.points})

    def _cycle(self, launcher: Launcher, session: Session) -> list[Assessment]:
        """All groups go through it side by side."""
        judges = {burn_in: burn_in.judge_of(burn_in.new_record()) for burn_in in self._burn_ins.values()}
        try:
            while asked := [(judge.record, trials) for judge in judges.values() if (trials := judge.next_round())]:
                self._run_round(launcher, session, asked)
        except (Stop, Error):
            # A judge may have been stopped in the middle of a stage, so new ones read what there is.
            for burn_in, judge in judges.items():
                burn_in.add(burn_in.judge_of(judge.record), is_complete=False)
            raise
        return [burn_in.add(judge) for burn_in, judge in judges.items()]

    def _note_lost(self, launcher: Launcher, session: Session, cause: str) -> None:
        for target in self._selection.available() if session.lost else []:
            if target.name in session.lost:
                evidence = f"{session.lost[target.name]} {launcher.why_lost(target.name)}".strip()
                self._selection.problem([target.name], cause, evidence[-1500:])


def allow_many_files() -> None:
    """Each agent takes one or two, and the usual soft limit is 1,024."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (65536 if hard == resource.RLIM_INFINITY else hard, hard))
