"""Where a Slurm job runs, and in which software. The probe and the sweep take the same settings."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from .._base.task import Error, Params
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
    partition: str | None
    constraint: str | None
    reservation: str | None
    nodelist: str | None
    modules: list[str]
    venv: str | None
    image: str | None
    runtime: str
    mounts: list[str]

    @classmethod
    def from_params(cls, params: Params) -> Placement:
        if params["venv"] and params["container_image"]:
            raise Error("Give a venv or a container_image, not both: the container has its own Python.")
        return cls(
            flags=[f"--{name}={params[name].strip()}" for name in _FLAGS if params[name]],
            partition=params["partition"] and params["partition"].strip(),
            constraint=params["constraint"] and params["constraint"].strip(),
            reservation=params["reservation"] and params["reservation"].strip(),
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
        return ["/bin/bash", "--login"] if self.modules else ["/bin/bash"]

    def in_container(self, mounts: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Flags for srun, and the words to put before the command."""
        every = ",".join([*self.mounts, *(f"{folder}:{folder}" for folder in mounts)])
        if not self.image:
            return [], []
        if self.runtime == "pyxis":
            mounting = [f"--container-mounts={every}"] if every else []
            return [f"--container-image={self.image}", *mounting], []
        gpus = "--rocm" if self.runtime == "apptainer-rocm" else "--nv"
        binding = ["--bind", every] if every else []
        return [], ["apptainer", "exec", gpus, *binding, self.image]
