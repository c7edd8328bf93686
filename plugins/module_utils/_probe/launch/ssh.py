"""Agents on plain hosts, over SSH. The action plugin reads the hosts and their settings from the inventory."""

from __future__ import annotations

import shlex
import shutil

from ..._base.task import Error
from ..._base.text import listing
from ..channel import Agent
from ..plan.record import Target
from .base import NodeSelection
from .process import ProcessLauncher


class SshLauncher(ProcessLauncher):
    def select(self, selection: NodeSelection) -> None:
        selection.cluster = f"the hosts {listing(self._settings.hosts, 4)}"
        selection.targets = {name: Target(name, unscheduled=True) for name in self._settings.hosts}

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        hosts, placement, agents = self._settings.hosts, self._settings.placement, {}
        for program in {host["ssh"][0] for host in hosts.values()}:
            if not shutil.which(program):
                raise Error(f"{program} is not on PATH. Install an OpenSSH client.")
        for target in selection.available():
            host = hosts[target.name]
            command = [*placement.in_container()[1], *self._command(target.name, host["python"])]
            remote = shlex.join([*placement.shell(), "-c", placement.script(), "gpuready", *command])
            agents[target.name] = Agent(self._spawn([*host["ssh"], remote]), host["address"])
        return agents
