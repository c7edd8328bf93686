"""Agents as processes on this machine."""

from __future__ import annotations

import os
import socket
import tempfile
from pathlib import Path

from ..._base.task import Json
from ..plan.ledger import Target
from ..session import Link
from ..settings import Settings
from .base import Process, Roster


class LocalLauncher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._processes: list[Process] = []
        self._folder = tempfile.TemporaryDirectory(prefix="gpuready-")

    def select(self, roster: Roster) -> None:
        names = self._settings.nodes or [socket.gethostname()]
        roster.targets = {name: Target(name) for name in names}
        if len(names) > 1:
            roster.notes.append(f"Every agent ran on {socket.gethostname()}, so no real network was tested.")

    def start(self, roster: Roster) -> dict[str, Link]:
        settings, folder, links = self._settings, Path(self._folder.name), {}
        for name, text in settings.sources.items():
            (folder / name).write_text(text)
        for target in roster.available():
            argv = [
                settings.params["python"],
                str(folder / "agent.py"),
                target.name,
                str(settings.params["start_timeout"]),
            ]
            # NCCL refuses two ranks on one GPU of one host.
            apart = {"NCCL_HOSTID": target.name} if len(roster.targets) > 1 else {}
            try:
                self._processes.append(Process(argv, {**os.environ, **apart, **settings.env}))
                links[target.name] = Link(self._processes[-1], "127.0.0.1")
            except OSError as error:
                roster.problem([target.name], "agent-start", str(error), "Set ddp_probe_python to a Python with torch.")
        return links

    def why_lost(self, node: str) -> str:
        return ""

    def stop(self, agents_ended: bool) -> None:
        for process in self._processes:
            process.close()
        self._folder.cleanup()

    def act(self, report: Json) -> None:
        """There are no nodes to act on, and the settings refuse to ask."""
