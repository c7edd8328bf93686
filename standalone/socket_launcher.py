"""Rank 0's launcher. The agents come to it over the network, since a job has no other way between its nodes."""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections import Counter

from place import Place

from plugins.module_utils._base.text import listing, plural
from plugins.module_utils._probe.channel import Agent, Outbox
from plugins.module_utils._probe.launch.base import Conclusion, NodeSelection
from plugins.module_utils._probe.plan.record import Target
from plugins.module_utils._probe.wire import HEARTBEAT_SECONDS


class SocketChannel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._outbox = connection, Outbox(connection.send)
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A selector takes a descriptor once, and this one is read and written at the same time.
        self._writable = connection.dup()

    def fileno(self) -> int:
        return self._connection.fileno()

    def receive(self) -> bytes | None:
        return self._connection.recv(1 << 16) or None

    def send(self, data: bytes) -> None:
        self._outbox.send(data)

    def blocked_on(self) -> int | None:
        return self._writable.fileno() if self._outbox.unsent else None

    def close(self) -> None:
        self._writable.close()
        self._connection.close()


def _address(end: tuple[str, ...]) -> str:
    return end[0].removeprefix("::ffff:")


class SocketLauncher:
    """`expected` names the job's nodes, where Slurm has told them."""

    def __init__(self, own: Place, port: int, expected: list[str]) -> None:
        self._own, self._expected = own, expected
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        self._listener = socket.create_server(("", port), family=family, backlog=65535, dualstack_ipv6=both)
        self._members: dict[Place, socket.socket] = {}
        self._agents: dict[Place, socket.socket] = {}
        self._named: dict[str, Agent] = {}
        self._arrived, self._done = threading.Condition(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._welcome, args=[self._listener.accept()[0]], daemon=True).start()

    def _welcome(self, connection: socket.socket) -> None:
        try:
            connection.settimeout(10)
            # Unbuffered, since what follows the line is the agent's.
            with connection.makefile("rb", buffering=0) as lines:
                hello = json.loads(lines.readline(2000))
            purpose, place = hello.pop("purpose"), Place(**hello)
            if (place.job, place.size) != (self._own.job, self._own.size):
                raise ValueError("It is another job's.")
            with self._arrived:
                (self._agents if purpose == "agent" else self._members)[place] = connection
                self._arrived.notify()
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            connection.close()

    def _tell_members(self, line: str) -> None:
        with self._arrived:
            for connection in self._members.values():
                with contextlib.suppress(OSError):
                    connection.sendall(line.encode() + b"\n")

    def _keep_alive(self) -> None:
        while not self._done.wait(HEARTBEAT_SECONDS):
            self._tell_members("")

    def gather(self, patience: float) -> list[Place]:
        """Wait for every process of the job, and return those that came."""

        def all_here() -> bool:
            return len(self._members) == self._own.size and all(
                place in self._agents for place in self._members if place.first
            )

        with self._arrived:
            self._arrived.wait_for(all_here, patience)
            self._name_agents()
            return list(self._members)

    def _name_agents(self) -> None:
        # Rank 0 may have reached itself over loopback, which is of no use to the others.
        outside = (_address(connection.getsockname()) for connection in self._agents.values())
        own_address = next((address for address in outside if not address.startswith(("127.", "::1"))), None)
        on_node = Counter(place.node for place in self._agents)
        for place, connection in self._agents.items():
            address = _address(connection.getpeername())
            address = own_address if own_address and address.startswith(("127.", "::1")) else address
            name = place.node if on_node[place.node] == 1 else f"{place.node}.{place.key}"
            self._named[name] = Agent(SocketChannel(connection), address)

    def select(self, selection: NodeSelection) -> None:
        selection.cluster = f"job {self._own.job}" if self._own.job.isdigit() else f"the job of {self._own.node}"
        selection.targets = {name: Target(name) for name in self._named}
        with self._arrived:
            came, nodes = {place.rank for place in self._members}, {place.node for place in self._members}
        lacking = [str(rank) for rank in range(self._own.size) if rank not in came]
        if lacking:
            absent = [name for name in self._expected if name not in nodes] or [f"rank {rank}" for rank in lacking]
            selection.targets.update({name: Target(name) for name in absent})
            selection.problem(
                absent, "node-absent", f"{plural(len(lacking), 'rank')} never reached rank 0: {listing(lacking)}."
            )

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        for name, agent in self._named.items():
            agent.channel.send(f"{name}\n".encode())
        return self._named

    def why_lost(self, node: str) -> str:
        return "It dropped out: its process ended, or its network failed."

    def stop(self, agents_ended: bool) -> None:
        for agent in self._named.values():
            agent.channel.close()

    def act(self, conclusion: Conclusion) -> None:
        """A job has no right to mark its nodes."""

    def dismiss(self, status: int, message: str) -> None:
        self._done.set()
        self._tell_members(json.dumps([status, message]))
