"""Running helm, 3 or 4."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._base.task import Error, Json
from .._kube.connection import Connection
from .releases import parse_yaml

_OLDEST = (3, 14)  # The oldest that we have run. `--labels`, which marks a release as ours, came with 3.13.


class Helm:
    def __init__(self, connection: Connection | None, folder: str, proxy: dict[str, str]) -> None:
        program = shutil.which("helm")
        if not program:
            raise Error("helm is not on PATH. Install Helm 3.14 or newer: https://helm.sh/docs/intro/install/")
        self._program, self._connection, self._folder, self._proxy = program, connection, folder, proxy
        text = self.run("version", "--template", "{{.Version}}")
        self.version = tuple(int(part) for part in re.findall(r"\d+", text)[:2])
        if self.version < _OLDEST:
            raise Error(f"{program} is {text}. Install Helm 3.14 or newer.")

    def run(self, *arguments: str, stdin: str = "") -> str:
        # The user's own HELM_KUBE* and storage settings must not send Helm elsewhere than we look.
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("HELM_KUBE", "HELM_DRIVER"))
        }
        cluster = self._connection.write_kubeconfig(self._folder) if self._connection else {}
        environment = {**inherited, **cluster, **(self._proxy if arguments[0] == "pull" else {})}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self._program, *arguments], env=environment, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8"
        ) as process:
            try:
                output, errors = process.communicate(stdin)
            except BaseException:
                process.terminate()
                raise
        if process.returncode:
            lines = [line for line in errors.splitlines() if not line.startswith(("level=", "WARNING:"))]
            raise Error(f"helm {arguments[0]} failed: " + "\n".join(lines).strip().removeprefix("Error: "))
        return output

    def pull(self, repository: str, chart: str, version: str) -> str:
        if re.match(r"\w+://[^/]*@", repository):
            raise Error("The chart repository's URL holds a password. Use `helm registry login` or `helm repo add`.")
        repository = repository.rstrip("/")
        source = [f"{repository}/{chart}"] if repository.startswith("oci://") else ["--repo", repository, chart]
        folder = tempfile.mkdtemp(dir=self._folder)
        self.run("pull", *source, f"--version={version}", "--destination", folder)
        return str(next(Path(folder).glob("*.tgz")))

    def own_crds(self, chart: str) -> list[Json]:
        """The CRDs of the chart itself, or of a subchart named crds. `helm show crds` adds switched-off subcharts'."""
        with tarfile.open(chart) as archive:
            files = [
                archive.extractfile(item)
                for item in archive
                if re.fullmatch(r"[^/]+/(charts/crds/)?crds/.+\.ya?ml", item.name)
            ]
            return [crd for file in files if file for crd in parse_yaml(file.read().decode())]


@contextlib.contextmanager
def helm_for(connection: Connection | None, proxy: dict[str, str] | None = None) -> Iterator[Helm]:
    with tempfile.TemporaryDirectory(prefix="gpuready-") as folder:
        yield Helm(connection, folder, proxy or {})
