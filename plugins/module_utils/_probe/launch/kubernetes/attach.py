"""A channel to a pod's input and output, through the API server."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ...._base.task import Json
from ...._kube.client import Client

with contextlib.suppress(ImportError):  # It comes with kubernetes, and Connection names that.
    import websocket

# Each frame starts with its stream's number.
_INPUT, _OUTPUTS = b"\0", (b"\1", b"\2")


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except websocket.WebSocketException as error:
        raise OSError(str(error)) from error


class Attachment:
    def __init__(self, client: Client, pod: Json) -> None:
        path = f"{client.path(pod)}/attach?container=probe&stdin=true&stdout=true&stderr=true"
        self._socket = client.connection.open_websocket(path)
        self._number: int = self._socket.fileno()

    def fileno(self) -> int:
        return self._number

    def receive(self) -> bytes | None:
        data = b""
        with _as_os_error():
            while True:
                kind, frame = self._socket.recv_data(control_frame=True)
                if kind == websocket.ABNF.OPCODE_CLOSE:
                    return data or None
                if kind == websocket.ABNF.OPCODE_BINARY and frame[:1] in _OUTPUTS:
                    data += frame[1:]
                # TLS may have decrypted more than this frame, and a selector cannot see that.
                if not getattr(self._socket.sock, "pending", int)():
                    return data

    def send(self, data: bytes) -> None:
        with _as_os_error():
            self._socket.send_binary(_INPUT + data)

    def blocked_on(self) -> int | None:
        return None

    def close(self) -> None:
        self._socket.shutdown()
