"""The lab's life. One keeper process holds a lock, owns the namespaces and clears up when they end.

Everything else runs in one process namespace, so the kernel ends it all, with its links and mounts, when the keeper
goes. If the keeper is killed outright, the next `up` or `down` clears the files and cgroups.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import programs
from .layout import CGROUP, LAB, LAST_LOG, LOCK, STATE, LabError, environment
from .shell import START_SECONDS, until


def _lock():
    """The lock, or None while a lab runs."""
    LOCK.parent.mkdir(exist_ok=True)
    handle = LOCK.open("a")
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.close()
        return None
    return handle


def _pid(name):
    if lock := _lock():
        lock.close()
        raise LabError("the lab is not running. Start it with `tests/lab/lab up`.")
    return int((STATE / f"{name}.pid").read_text())


def enter(node=None, pids=False):
    """The command prefix that enters the hub's network or a node's, or the lab's process namespace."""
    hub = f"/proc/{_pid('hub')}"
    if pids:
        return ["nsenter", f"--pid={hub}/ns/pid_for_children"]
    return ["nsenter", f"--net={hub}/root/run/netns/{node}" if node else f"--net={hub}/ns/net"]


def up(options, owner):
    programs.require()
    lock = _lock()
    if not lock:
        raise LabError("the lab is already running. Stop it with `tests/lab/lab down`.")
    with lock, LAST_LOG.open("w") as log:
        _clear()
        STATE.mkdir(mode=0o700)
        (STATE / "options.json").write_text(json.dumps(options))
        keeper = subprocess.Popen(
            [LAB, "_keep", str(owner or 0)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
        (STATE / "keeper.pid").write_text(str(keeper.pid))
    try:
        until("the lab", lambda: (STATE / "ready").exists() or keeper.poll() is not None, 3 * START_SECONDS)
    except BaseException:
        keeper.terminate()
        raise
    if keeper.poll() is not None:
        raise LabError(f"the lab did not start:\n{LAST_LOG.read_text()}")


def down():
    with contextlib.suppress(LabError, FileNotFoundError, ProcessLookupError):
        os.kill(_pid("keeper"), signal.SIGTERM)
    with until("the lab to stop", _lock):
        _clear()


def keep(owner):
    """Run the hub until it ends, `down` asks, or the owner process is gone."""
    signal.signal(signal.SIGTERM, lambda *__: sys.exit())
    namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    hub = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *namespaces, LAB, "_hub"], env=environment())
    try:
        (STATE / "hub.pid").write_text(str(hub.pid))
        while hub.poll() is None and (not owner or _is_running(owner)):
            time.sleep(0.2)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        hub.kill()
        hub.wait()
        _clear()


def _is_running(pid):
    """Some builds of Python have no `os.pidfd_open` to wait on."""
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def _clear():
    until("the lab's containers to end", _remove_cgroups)
    until("the lab's files to go", lambda: shutil.rmtree(STATE, ignore_errors=True) or not STATE.exists())


def cgroups():
    root = Path("/sys/fs/cgroup")
    return [*root.glob(CGROUP), *root.glob(f"*/{CGROUP}")]


def _remove_cgroups():
    for top in cgroups():
        for folder, __, __ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return not cgroups()
