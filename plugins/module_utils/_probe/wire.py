"""The messages between the controller and its agents. Both ends run this file; probe/wire.py links to it.

A message is JSON, cut into lines of the form `@gpuready ADDRESS MARK TEXT`. The mark is `+` where more follows and `.`
on the last line. `srun` cuts longer lines and sends its input to every task, hence the limit and the address.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

EVERYONE = "*"
HEARTBEAT_SECONDS = 3
# How long either end waits for the other before it gives up.
SILENCE_SECONDS = 45

_TAG = b"@gpuready "
_LINE = 990
_LARGEST = 8 << 20


def encode(address: str, message: Mapping[str, object]) -> bytes:
    head, text = _TAG + address.encode() + b" ", json.dumps(message, separators=(",", ":")).encode()
    room = _LINE - len(head) - 3
    return b"".join(
        head + (b"+ " if start + room < len(text) else b". ") + text[start : start + room] + b"\n"
        for start in range(0, len(text), room)
    )


class Decoder:
    """`noise` keeps the last lines that were no message, such as a traceback or a login banner."""

    def __init__(self) -> None:
        self.noise: deque[str] = deque(maxlen=15)
        self._rest = b""
        self._parts: dict[bytes, bytearray] = {}

    def feed(self, data: bytes) -> Iterator[tuple[str, Any]]:
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[-4 * _LINE :]
        for line in lines:
            noise, tag, framed = line.rstrip(b"\r").partition(_TAG)
            if noise.strip():
                self.noise.append(noise[:_LINE].decode(errors="replace"))
            if tag:
                yield from self._take(framed)

    def _take(self, framed: bytes) -> Iterator[tuple[str, Any]]:
        address, __, marked = framed.partition(b" ")
        text = self._parts.pop(address, bytearray())
        text += marked[2:]
        if marked.startswith(b"+") and len(text) < _LARGEST:
            self._parts[address] = text
            return
        try:
            yield address.decode(), dict(json.loads(text))
        except (ValueError, TypeError):
            self.noise.append(text[:_LINE].decode(errors="replace"))
