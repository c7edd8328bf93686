"""HTTP to a pod through a port-forward.

Unlike the API server's proxy, this works where the control plane has no route to pods, under NetworkPolicies, and for
servers that listen on loopback, as OpenShift's Prometheus does.
"""

from __future__ import annotations

import contextlib
import http.client
import io

from .._base.task import Error, Json
from .client import Client
from .pods import name_of

with contextlib.suppress(ImportError):  # It comes with kubernetes, and Connection names that.
    import websocket

_LARGEST = 256 << 20


class _Received(io.BytesIO):
    def makefile(self, _mode: str) -> io.BytesIO:
        return self


def http_get(client: Client, pod: Json, port: int, path: str) -> str:
    where = f"http://{name_of(pod)}:{port}{path.partition('?')[0]}"
    # Data and errors each have a stream, and each stream starts with two bytes that name the port.
    streams = {0: bytearray(), 1: bytearray()}
    try:
        socket = client.connection.open_websocket(f"{client.path(pod)}/portforward?ports={port}")
        with contextlib.closing(socket), contextlib.suppress(websocket.WebSocketConnectionClosedException):
            socket.send_binary(f"\0GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            while len(streams[0]) < _LARGEST and (frame := socket.recv_data())[0] == websocket.ABNF.OPCODE_BINARY:
                streams[frame[1][0]] += frame[1][1:]
        if not streams[0][2:]:
            raise Error(streams[1][2:].decode(errors="replace") or "it sent nothing")
        answer = http.client.HTTPResponse(_Received(streams[0][2:]))  # type: ignore[arg-type]
        answer.begin()
        body = answer.read().decode(errors="replace")
    except (Error, OSError, websocket.WebSocketException, http.client.HTTPException) as error:
        raise Error(f"Cannot read {where}: {error}") from None
    if answer.status != 200:
        raise Error(f"{where} answered {answer.status}: {body[:300]}")
    return body
