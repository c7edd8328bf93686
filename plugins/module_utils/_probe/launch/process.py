"""Agents behind a program's pipes. They get their code over those pipes, so nothing is installed or left on a node."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import subprocess
import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property

from ..._base.masking import is_secret
from ..channel import Outbox
from .base import Conclusion
from .settings import Settings

# It reads byte by byte, since what follows the full stop is the agent's to read. The file has no name, so it goes
# with the process.
_BOOTSTRAP = (
    "import base64,os,sys,tempfile;"
    "f=tempfile.TemporaryFile();"
    "f.write(base64.b64decode(b''.join(iter(lambda:os.read(0,1) or sys.exit(),b'.'))));f.flush();"
    "sys.path[0]='/proc/self/fd/%d'%f.fileno();"
    "import secret_env,agent;"
    "agent.main(sys.argv[1] or os.environ['SLURMD_NODENAME'],sys.argv[2])"
)


class Process:
    """A channel that never blocks: what the program has not read yet waits here."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        agent_input, self._input = os.pipe()
        self._output, agent_output = os.pipe()
        try:
            self._process = subprocess.Popen(argv, env=env, stdin=agent_input, stdout=agent_output, stderr=agent_output)
        except OSError:
            os.close(self._input)
            os.close(self._output)
            raise
        finally:
            os.close(agent_input)
            os.close(agent_output)
        os.set_blocking(self._input, False)
        self._outbox = Outbox(lambda data: os.write(self._input, data))

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def fileno(self) -> int:
        return self._output

    def receive(self) -> bytes | None:
        return os.read(self._output, 1 << 16) or None

    def send(self, data: bytes) -> None:
        self._outbox.send(data)

    def blocked_on(self) -> int | None:
        return self._input if self._outbox.unsent else None

    def end(self) -> None:
        os.close(self._input)
        self._process.terminate()

    def close(self) -> None:
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        os.close(self._output)


class ProcessLauncher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._processes: list[Process] = []

    def _command(self, name: str, python: str | None = None, **env: str) -> list[str]:
        """What runs an agent on its node. With no name, it takes Slurm's."""
        settings = self._settings
        variables = [f"{key}={value}" for key, value in {**env, **settings.env}.items() if not is_secret(key, value)]
        return ["env", *variables, python or settings.python, "-c", _BOOTSTRAP, name, str(settings.start_timeout)]

    @cached_property
    def _code(self) -> bytes:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
            for name, text in self._settings.sources.items():
                files.writestr(name, text)
            # Anyone on a node can read a command line. The other variables stay there, since some must be set before
            # Python starts.
            secrets = {key: value for key, value in self._settings.env.items() if is_secret(key, value)}
            files.writestr("secret_env.py", f"import os\nos.environ.update({secrets!r})\n")
        return base64.encodebytes(archive.getvalue()) + b".\n"

    def _spawn(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        process = Process(argv, env)
        self._processes.append(process)
        with contextlib.suppress(BrokenPipeError):  # Its last words say why.
            process.send(self._code)
        return process

    def why_lost(self, node: str) -> str:
        return ""

    def stop(self, agents_ended: bool) -> None:
        for process in self._processes:
            process.end()
        for process in self._processes:
            process.close()

    def act(self, conclusion: Conclusion) -> None:
        """Plain hosts have no scheduler to tell, and the settings refuse to ask."""
