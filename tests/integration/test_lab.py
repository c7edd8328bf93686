"""The lab keeps its services running, and leaves nothing behind."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from lab import keeper
from lab.layout import LAB, STATE, LabError
from lab.shell import run, until


def traces():
    namespaces = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        try:
            namespaces.add(os.readlink(link))
        except OSError:
            continue
    return namespaces, keeper.cgroups(), STATE.exists(), Path("/proc/mounts").read_text(), run("ip", "-o", "link")


def test_the_lab_goes_with_its_owner_and_after_a_crash():
    before = traces()
    with subprocess.Popen(["sleep", "600"]) as owner:
        try:
            run(LAB, "up", "--nodes", 1, "--owner", owner.pid)
            assert traces() != before
            assert run(LAB, "run", "--", "ip", "route", "show", "default") == ""
            with pytest.raises(LabError, match="already running"):
                run(LAB, "up")
            controllers = STATE / "controllers-kube-controller-manager.pid"
            first = controllers.read_text()
            run(*keeper.enter(pids=True), "kill", "-KILL", first)
            until("another controller manager", lambda: controllers.read_text() not in ("", first))
        finally:
            owner.kill()
    until("the lab to go", lambda: traces() == before)

    run(LAB, "up", "--nodes", 1, "--owner", os.getpid())
    os.kill(int((STATE / "keeper.pid").read_text()), signal.SIGKILL)
    until("the processes to end", lambda: traces()[0] == before[0])
    with pytest.raises(LabError, match="not running"):
        run(LAB, "run", "--", "true")
    run(LAB, "down")
    assert traces() == before
