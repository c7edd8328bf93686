"""Rank 0's work: the collection's own probe, with its table and its reports."""

from __future__ import annotations

import argparse
import contextlib
import json
import pkgutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

from member import INCONCLUSIVE
from place import Place
from socket_launcher import SocketLauncher

from plugins.module_utils._base.task import Error, Params, Task
from plugins.module_utils._probe.runner import ProbeRunner
from plugins.module_utils._probe.settings import RunSettings, parse
from plugins.plugin_utils._probe_report import text
from plugins.plugin_utils._probe_report.files import ProbeFiles

_STATUS = {"pass": 0, "fail": 1}


def _say(message: str) -> None:
    print(message, flush=True)


def settings_from(options: argparse.Namespace, members: list[Place]) -> RunSettings:
    """The flags go before the variables that the file was made with."""
    params: Params = json.loads(pkgutil.get_data("plugins", "params.json") or "")
    flags = {
        "backend": options.backend or ("nccl" if any(place.has_gpus for place in members) else "gloo"),
        "cpu_ranks": min(max(Counter(place.key for place in members).values(), default=1), 64),
        "start_timeout": options.timeout_sec,
        "step_timeout": options.step_timeout or min(params["step_timeout"], options.timeout_sec),
        "collectives": options.collective,
        "max_bytes": options.max_bytes and str(options.max_bytes),
        "min_pair_busbw": options.min_pair_busbw,
        "waive": options.waive,
    }
    return replace(parse({**params, **{name: value for name, value in flags.items() if value}}), launcher="standalone")


def lead(launcher: SocketLauncher, options: argparse.Namespace) -> None:
    files = ProbeFiles(Path(options.report_dir))
    # A container's file system may be read-only, and that is no reason to keep a job from starting.
    with contextlib.suppress(Error):
        files.retire()
    try:
        settings_from(options, [])
        settings = settings_from(options, launcher.gather(options.timeout_sec))
    except Error as error:
        launcher.gather(min(options.timeout_sec, 10))
        launcher.dismiss(INCONCLUSIVE, str(error))
        return
    task = Task(warn=_say, progress=lambda message: _say(f"  {message}"))
    report = ProbeRunner(settings, task, contextlib.nullcontext(launcher)).run()
    _say("\n".join([text.table(report), *text.warnings(report), text.verdict(report)]))
    try:
        files.write(report)
        _say(f"Reports: {files.folder}/ddp_probe.json")
    except Error as error:
        _say(str(error).replace("gpuready_report_dir", "--report-dir"))
    status = _STATUS.get(report["verdict"], INCONCLUSIVE)
    launcher.dismiss(status, "OK" if status == 0 else f"FAILED: {report['summary']}")
