"""HTTP to a pod through a port-forward.

Unlike the API server's proxy, this works where the control plane has no route to pods, under NetworkPolicies, and for
servers that listen on loopback, as OpenShift's Prometheus does.
"""

from __future__ import annotations

import contextlib
import http.client
import io
from typing import Any

from .._base.task import Error, Json
from .client import Client
from .pods import name_of

with contextlib.suppress(ImportError):  # It comes with kubernetes, and Connection names that.
    import websocket

_LARGEST = 256 << 20


class _Answer(io.RawIOBase):
    """What the pod sends, read as it is needed: the tunnel itself closes only a second after the answer has ended."""

    def __init__(self, socket: websocket.WebSocket) -> None:
        self._socket = socket
        # Data and errors each have a stream, and each stream starts with a frame that names the port.
        self._streams: dict[int, bytes] = {}

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with contextlib.suppress(websocket.WebSocketConnectionClosedException):
            while not self._streams.get(0):
                kind, frame = self._socket.recv_data()
                if kind != websocket.ABNF.OPCODE_BINARY:
                    break
                self._streams[frame[0]] = frame[1:] if frame[0] in self._streams else frame[3:]
                if error := self._streams.get(1):
                    raise Error(error.decode(errors="replace"))
        data = self._streams.get(0, b"")
        size = min(len(buffer), len(data))
        buffer[:size], self._streams[0] = data[:size], data[size:]
        return size


def http_get(client: Client, pod: Json, port: int, path: str) -> str:
    where = f"http://{name_of(pod)}:{port}{path.partition('?')[0]}"
    try:
        socket = client.connection.open_websocket(f"{client.path(pod)}/portforward?ports={port}")
        try:
            socket.send_binary(f"\0GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
            answer = http.client.HTTPResponse(_Answer(socket))  # type: ignore[arg-type]
            answer.begin()
            body = answer.read(_LARGEST).decode(errors="replace")
            if answer.length:
                raise Error("the answer broke off")
        finally:
            socket.shutdown()
    except (Error, OSError, websocket.WebSocketException, http.client.HTTPException) as error:
        raise Error(f"Cannot read {where}: {error}") from None
    if answer.status != 200:
        raise Error(f"{where} answered {answer.status}: {body[:300]}")
    return body
