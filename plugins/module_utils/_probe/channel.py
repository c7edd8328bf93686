"""The controller's way to an agent. It never crosses the fabric under test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol


class Channel(Protocol):
    """The input and output of one agent, or of all that one `srun` started. Failures are OSErrors."""

    def fileno(self) -> int: ...

    def receive(self) -> bytes | None:
        """What has arrived, or None at the end."""

    def send(self, data: bytes) -> None:
        """Send what can be sent now, and keep the rest. With no data it only goes on with that rest."""

    def blocked_on(self) -> int | None:
        """While there is a rest, the descriptor that has to become writable."""

    def close(self) -> None: ...


class Outbox:
    """What a channel could not send yet. `write` must not block, and returns how much it took."""

    def __init__(self, write: Callable[[bytearray], int]) -> None:
        self._write, self.unsent = write, bytearray()

    def send(self, data: bytes) -> None:
        self.unsent += data
        try:
            while self.unsent:
                del self.unsent[: self._write(self.unsent[: 1 << 16])]
        except BlockingIOError:
            return
        except OSError:
            self.unsent.clear()
            raise


@dataclass
class Agent:
    channel: Channel
    # Where other agents reach this one.
    address: str
    heard: float | None = None
    # For each GPU, the port on which it listens when it is rank 0.
    ports: list[int] = field(default_factory=list)
