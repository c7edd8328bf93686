"""What every process does: report to rank 0, lend its node an agent, and end as rank 0 says."""

from __future__ import annotations

import json
import socket
import subprocess
import sys
import time

from place import Place
from wire import SILENCE_SECONDS

INCONCLUSIVE = 2


def _connect(point: tuple[str, int], place: Place, purpose: str, deadline: float) -> socket.socket:
    while True:
        try:
            connection = socket.create_connection(point, timeout=5)
            connection.sendall(json.dumps({"purpose": purpose, **place._asdict()}).encode() + b"\n")
            return connection
        except OSError:
            # Rank 0 may not have started, and a pod's name may not resolve yet.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def take_part(point: tuple[str, int], place: Place, patience: int) -> tuple[int, str]:
    """Return the exit status, and what to say."""
    deadline, agent = time.monotonic() + patience, None
    try:
        with _connect(point, place, "verdict", deadline) as verdicts:
            if place.first:
                with _connect(point, place, "agent", deadline) as channel:
                    channel.setblocking(True)
                    argv = [sys.executable, sys.path[0], "--agent", str(2 * patience)]
                    agent = subprocess.Popen(
                        argv, stdin=channel.fileno(), stdout=channel.fileno(), stderr=channel.fileno()
                    )
            verdicts.settimeout(SILENCE_SECONDS)
            with verdicts.makefile() as lines:
                for line in lines:
                    if line.strip():
                        status, message = json.loads(line)
                        return status, message
            raise OSError("it ended")
    except (OSError, ValueError) as error:
        return INCONCLUSIVE, (
            f"{place.node} has no word from rank 0 at {point[0]}:{point[1]} ({error}). If every node says so, that "
            "node "
            "never showed up or dropped out. If only this one does, its own network is at fault."
        )
    finally:
        if agent:
            agent.terminate()
