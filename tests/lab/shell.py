"""Running and awaiting the lab's programs."""

import subprocess
import time

from .layout import STATE, LabError, environment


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
