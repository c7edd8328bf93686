"""Stopping cleanly. Ansible's workers outlive a killed ansible-playbook, and would go on holding GPUs."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop(BaseException):
    """Raised on a signal. Whoever catches it to save something raises it again afterwards."""


@contextlib.contextmanager
def stoppable(watch_output: bool = False) -> Iterator[None]:
    """On a signal, or when the parent process is gone, unwind so that clean-up runs, then take the signal's course.

    Over SSH with no terminal neither happens when the controller stops. Only the output loses its reader then.
    """
    parent, finished = os.getppid(), threading.Event()

    def stop(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise Stop

    def watch() -> None:
        while not finished.wait(0.5):
            if os.getppid() != parent or (watch_output and _output_is_closed()):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                return

    previous = {number: signal.signal(number, stop) for number in _SIGNALS}
    threading.Thread(target=watch, daemon=True).start()
    stopped = False
    try:
        yield
    except Stop:
        stopped = True
    finally:
        finished.set()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if stopped:
        signal.raise_signal(signal.SIGTERM)


def _output_is_closed() -> bool:
    poller = select.poll()
    poller.register(1, select.POLLERR | select.POLLHUP)
    return bool(poller.poll(0))
