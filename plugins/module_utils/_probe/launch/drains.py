"""Quarantine on Slurm: a drain, whose reason starts with `gpuready: `.

Slurm runs nothing on a drained node. To test one again, it is put in a reservation of ours and only then undrained, so
it is closed to users at every moment. The reservation's name stands in for the reason meanwhile, also after a kill.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable

from ..._base.task import Error
from ..._slurm import commands
from ..._slurm.commands import Host
from ..marks import Mark
from ..quarantine import Holdings
from ..report.schema import Action

# With no backend named, a probe with either may clear the fault.
_REASON = re.compile(r"gpuready: (?P<cause>[a-z0-9-]+)(?: \((?P<backend>nccl)\))?")
_RESERVATION = re.compile(r"gpuready_(?P<cause>[a-z0-9-]+)_(?P<backend>nccl|gloo)_(?P<node>.+)")
_CLOSED = ("drain", "down", "fail")
_JOB_END_SECONDS = 60


def _mark(found: re.Match[str]) -> Mark:
    return Mark(found["cause"], "node", "nccl" if found["backend"] == "nccl" else "gloo")


def _reservation_name(node: str, mark: Mark) -> str:
    return f"gpuready_{mark.cause}_{mark.backend}_{node}"


class Drains:
    action: Action = "drained"

    def __init__(self) -> None:
        # The nodes that this run has opened for a test.
        self._opened: dict[str, Mark] = {}

    def _reserved(self) -> dict[str, Mark]:
        return {
            found["node"]: _mark(found) for found in map(_RESERVATION.fullmatch, commands.reservation_names()) if found
        }

    def holdings(self) -> Holdings:
        hosts, held, theirs = commands.hosts(), self._reserved(), {}
        for host in hosts:
            if found := _REASON.fullmatch(host.reason):
                held[host.name] = _mark(found)
            elif host.name in held and host.state.startswith(_CLOSED):
                theirs[host.name] = held.pop(host.name), f"it is now {host.state} for: {host.reason}"
        return Holdings(held, theirs, {*held, *(host.name for host in hosts if host.state.startswith(_CLOSED))})

    def open_for_test(self, host: Host, mark: Mark) -> str:
        """Return the reservation in which the node can now be used."""
        name = _reservation_name(host.name, mark)
        if name not in commands.reservation_names():
            fields = ("StartTime=now", "Duration=infinite", f"Users={os.getuid()}", "Flags=MAINT,IGNORE_JOBS")
            commands.run("scontrol", "create", "reservation", f"ReservationName={name}", f"Nodes={host.name}", *fields)
        self._opened[host.name] = mark
        if host.state.startswith("drain"):
            self.release(host.name)
        return name

    def close_again(self) -> None:
        """Whatever the test gave. A node that passed is released afterwards, like any other that we hold."""
        hosts = {host.name: host for host in commands.hosts()} if self._opened else {}
        for node, mark in self._opened.items():
            if not hosts[node].state.startswith(_CLOSED):
                self.hold(node, mark)
        self.drop_reservations(self._opened.items())
        self._opened.clear()

    def drop_reservations(self, nodes: Iterable[tuple[str, Mark]]) -> None:
        deadline = time.monotonic() + _JOB_END_SECONDS
        for node, mark in nodes:
            while True:
                try:
                    commands.run("scontrol", "delete", f"ReservationName={_reservation_name(node, mark)}")
                    break
                except Error as error:
                    # Our job takes a moment to leave it.
                    if "in use" not in str(error) or time.monotonic() > deadline:
                        raise Error(
                            f"{node} stays in the reservation {_reservation_name(node, mark)}. {error}"
                        ) from None
                    time.sleep(0.5)

    def hold(self, node: str, mark: Mark) -> None:
        reason = f"gpuready: {mark.cause} (nccl)" if mark.backend == "nccl" else f"gpuready: {mark.cause}"
        commands.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def release(self, node: str) -> None:
        commands.run("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
