"""Running and awaiting the lab's programs."""

import os
import subprocess
import threading
import time

from .layout import LAST_LOG, STATE, LabError, environment

# How long each step of the start may take. On a busy machine that is many times what it usually does.
START_SECONDS = 600


def run(*argv, **options):
    argv = [str(word) for word in argv]
    done = subprocess.run(argv, env=environment(), text=True, capture_output=True, check=False, **options)
    if done.returncode:
        raise LabError(f"`{' '.join(argv)}` failed: {done.stderr.strip()}")
    return done.stdout


def spawn(name, *argv):
    with open(STATE / f"{name}.log", "ab") as log:
        words = [str(word) for word in argv]
        return subprocess.Popen(words, env=environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def keep_running(name, *argv):
    """Start a service, and start it again whenever it ends, as systemd does. `<name>-<program>.pid` has its id."""

    def supervise():
        while True:
            service = spawn(name, *argv)
            (STATE / f"{name}-{argv[0]}.pid").write_text(str(service.pid))
            service.wait()
            last_words = (STATE / f"{name}.log").read_text(errors="replace")[-20_000:]
            with LAST_LOG.open("a") as log:
                print(f"{name}: {argv[0]} ended, and is started again.\n{last_words}", file=log)
            time.sleep(1)

    threading.Thread(target=supervise, daemon=True).start()


def reap_orphans():
    """What process 1 of a namespace does once everything has started."""
    while True:
        try:
            os.wait()
        except ChildProcessError:
            time.sleep(1)


def until(what, check, seconds=90):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    problem = ""
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except LabError as error:
            problem = f": {error}"
        time.sleep(0.1)
    raise LabError(f"gave up waiting for {what}{problem}")
