"""A program that a fork server runs behaves as if it had been started in the usual way."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab import preload
from lab.shell import until

WAITS = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"


@pytest.fixture
def python(tmp_path):
    with preload.fork_server(sys.executable, ["wave"], tmp_path / "socket", {"ONLY_THE_SERVERS": "1"}):
        yield [sys.executable, preload.client.__file__, tmp_path / "socket"]


def test_it_has_the_servers_imports_and_the_clients_surroundings(python, tmp_path):
    (tmp_path / "program.py").write_text(
        "import os, socket, sys\n"
        "print('wave' in sys.modules, sys.argv[1:], os.getcwd(), socket.gethostname(), input())\n"
        "print(os.environ['OWN'], 'ONLY_THE_SERVERS' in os.environ, file=sys.stderr)\n"
        "sys.exit(3)"
    )
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname elsewhere; exec "$@"', "sh"]
    env = {**os.environ, "OWN": "mine"}
    argv = [*elsewhere, *python, "program.py", "a b"]
    done = subprocess.run(argv, cwd=tmp_path, env=env, input="typed", text=True, capture_output=True, check=False)
    assert done.stdout == f"True ['a b'] {tmp_path} elsewhere typed\n"
    assert (done.stderr, done.returncode) == ("mine False\n", 3)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("target", ["client", "program"])
def test_a_signal_to_either_ends_both(python, target, number):
    with subprocess.Popen([*python, "-c", WAITS], stdout=subprocess.PIPE) as client:
        program = int(client.stdout.readline())
        os.kill(client.pid if target == "client" else program, number)
    assert client.returncode == -number
    until("the program to end", lambda: not Path(f"/proc/{program}").exists(), seconds=10)
