"""A lock in the cluster, which keeps two runs apart and tells a dead run's work from a live one's."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from datetime import datetime, timezone

from .._base.task import Error, Task
from .client import ApiError, Client
from .kinds import LEASE

_RENEW_SECONDS = 2
_STALE_SECONDS = 10


@contextlib.contextmanager
def exclusively(client: Client, task: Task, name: str, namespace: str, patience: float) -> Iterator[None]:
    lease = LEASE.new(f"gpuready-{name}", namespace, spec={"leaseDurationSeconds": _STALE_SECONDS})
    deadline, done = time.monotonic() + patience, threading.Event()
    # Staleness goes by our own clock, since the holder's may be anywhere.
    seen, seen_at = "", 0.0
    while True:
        try:
            held = client.get(LEASE, lease["metadata"]["name"], namespace)
            if not held:
                client.create(lease)
                break
            version = held["metadata"]["resourceVersion"]
            if version != seen:
                if not seen:
                    task.progress(f"Waiting for another run that is working on {name}")
                seen, seen_at = version, time.monotonic()
            elif time.monotonic() - seen_at > _STALE_SECONDS:
                client.merge(lease, {"metadata": {"resourceVersion": version}, "spec": {"renewTime": _now()}})
                break
        except ApiError as error:
            if error.status != 409:
                raise
        if time.monotonic() > deadline:
            raise Error(f"Another run is still working on {name}. Try again when it has ended.")
        time.sleep(0.5)

    def renew() -> None:
        while not done.wait(_RENEW_SECONDS):
            with contextlib.suppress(ApiError):
                client.merge(lease, {"spec": {"renewTime": _now()}})

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with contextlib.suppress(ApiError):
            client.delete(lease)


def _now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
