"""Where a Slurm job runs, and in which software. The probe and the sweep take the same settings."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from .._base.task import Error, Json
from .._base.text import words

_FLAGS = ("account", "partition", "qos", "constraint", "reservation")
SLURM_SPEC = {
    **{name: {"type": "str"} for name in (*_FLAGS, "nodelist", "venv", "container_image")},
    "modules": {"type": "list", "elements": "str", "default": []},
    "container_runtime": {"type": "str", "choices": ["pyxis", "apptainer", "apptainer-rocm"], "default": "pyxis"},
    "container_mounts": {"type": "list", "elements": "str", "default": []},
}


@dataclass(frozen=True)
class Placement:
    flags: list[str]
    nodelist: str | None
    modules: list[str]
    venv: str | None
    image: str | None
    runtime: str
    mounts: list[str]

    @classmethod
    def from_params(cls, params: Json) -> Placement:
        if params["venv"] and params["container_image"]:
            raise Error("Give a venv or a container_image, not both: the container has its own Python.")
        return cls(
            flags=[f"--{name}={params[name].strip()}" for name in _FLAGS if params[name]],
            nodelist=params["nodelist"] and params["nodelist"].replace(" ", ""),
            modules=words(params["modules"]),
            venv=params["venv"],
            image=params["container_image"],
            runtime=params["container_runtime"],
            mounts=[mount.strip() for mount in params["container_mounts"]],
        )

    def script(self) -> str:
        """Shell that sets the software up and then runs its arguments. It stops at the first thing that fails."""
        lines = ["module purge || exit", f"module load {shlex.join(self.modules)} || exit"] if self.modules else []
        if self.venv:
            # After the modules, which would otherwise put their own Python first.
            home, rest = ('"$HOME"', self.venv[1:]) if self.venv.startswith("~/") else ("", self.venv)
            lines.append(f". {home}{shlex.quote(rest + '/bin/activate')} || exit")
        return "\n".join([*lines, 'exec "$@"'])

    def shell(self) -> list[str]:
        """`module` exists only in a login shell."""
        return ["/bin/bash", *["--login"] * bool(self.modules)]

    def in_container(self, mounts: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Flags for srun, and the words to put before the command."""
        every = ",".join([*self.mounts, *(f"{folder}:{folder}" for folder in mounts)])
        if not self.image:
            return [], []
        if self.runtime == "pyxis":
            return [f"--container-image={self.image}", *[f"--container-mounts={every}"] * bool(every)], []
        gpus = "--rocm" if self.runtime == "apptainer-rocm" else "--nv"
        return [], ["apptainer", "exec", gpus, *["--bind", every] * bool(every), self.image]
