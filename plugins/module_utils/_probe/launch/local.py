"""Agents as processes on this machine."""

from __future__ import annotations

import socket

from ..channel import Agent
from ..plan.record import Target
from .base import NodeSelection
from .process import ProcessLauncher


class LocalLauncher(ProcessLauncher):
    def select(self, selection: NodeSelection) -> None:
        names = self._settings.nodes or [socket.gethostname()]
        selection.cluster = socket.gethostname()
        selection.targets = {name: Target(name, unscheduled=len(names) == 1) for name in names}
        if len(names) > 1:
            selection.notes.append(f"Every agent ran on {socket.gethostname()}, so no real network was tested.")

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        agents = {}
        for target in selection.available():
            # NCCL refuses two ranks on one GPU of one host.
            apart = {"NCCL_HOSTID": target.name} if len(selection.targets) > 1 else {}
            agents[target.name] = Agent(self._spawn(self._command(target.name, **apart)), "127.0.0.1")
        return agents
