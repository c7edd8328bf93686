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
from ..report.schema import Action
from .faults import StoredFault
from .quarantine import QuarantineState

# With no backend named, a probe with either may clear the fault.
_REASON = re.compile(r"gpuready: (?P<cause>[a-z0-9-]+)(?: \((?P<backend>nccl)\))?")
_RESERVATION = re.compile(r"gpuready_(?P<cause>[a-z0-9-]+)_(?P<backend>nccl|gloo)_(?P<node>.+)")
_CLOSED = ("drain", "down", "fail")
_JOB_END_SECONDS = 60


def _mark(found: re.Match[str]) -> StoredFault:
    return StoredFault(found["cause"], "node", "nccl" if found["backend"] == "nccl" else "gloo")


def _reservation_name(node: str, fault: StoredFault) -> str:
    return f"gpuready_{fault.cause}_{fault.backend}_{node}"


class Drains:
    action: Action = "drained"

    def __init__(self) -> None:
        # The nodes that this run has opened for a test.
        self._opened: dict[str, StoredFault] = {}

    def _reserved(self) -> dict[str, StoredFault]:
        return {
            found["node"]: _mark(found) for found in map(_RESERVATION.fullmatch, commands.reservation_names()) if found
        }

    def state(self) -> QuarantineState:
        hosts, held, theirs = commands.hosts(), self._reserved(), {}
        for host in hosts:
            if found := _REASON.fullmatch(host.reason):
                held[host.name] = _mark(found)
            elif host.name in held and host.state.startswith(_CLOSED):
                theirs[host.name] = held.pop(host.name), f"it is now {host.state} for: {host.reason}"
        return QuarantineState(held, theirs, {*held, *(host.name for host in hosts if host.state.startswith(_CLOSED))})

    def open_for_test(self, host: Host, fault: StoredFault) -> str:
        """Return the reservation in which the node can now be used."""
        name = _reservation_name(host.name, fault)
        if name not in commands.reservation_names():
            fields = ("StartTime=now", "Duration=infinite", f"Users={os.getuid()}", "Flags=MAINT,IGNORE_JOBS")
            commands.run("scontrol", "create", "reservation", f"ReservationName={name}", f"Nodes={host.name}", *fields)
        self._opened[host.name] = fault
        if host.state.startswith("drain"):
            self.release(host.name)
        return name

    def close_again(self) -> None:
        """Whatever the test gave. A node that passed is released afterwards, like any other that we hold."""
        hosts = {host.name: host for host in commands.hosts()} if self._opened else {}
        for node, fault in self._opened.items():
            if not hosts[node].state.startswith(_CLOSED):
                self.hold(node, fault)
        self.drop_reservations(self._opened.items())
        self._opened.clear()

    def drop_reservations(self, nodes: Iterable[tuple[str, StoredFault]]) -> None:
        deadline = time.monotonic() + _JOB_END_SECONDS
        for node, fault in nodes:
            while True:
                try:
                    commands.run("scontrol", "delete", f"ReservationName={_reservation_name(node, fault)}")
                    break
                except Error as error:
                    # Our job takes a moment to leave it.
                    if "in use" not in str(error) or time.monotonic() > deadline:
                        raise Error(
                            f"{node} stays in the reservation {_reservation_name(node, fault)}. {error}"
                        ) from None
                    time.sleep(0.5)

    def hold(self, node: str, fault: StoredFault) -> None:
        reason = f"gpuready: {fault.cause} (nccl)" if fault.backend == "nccl" else f"gpuready: {fault.cause}"
        commands.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def release(self, node: str) -> None:
        commands.run("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
