"""Which variables each role takes. A role calls the module of its name, and `<role>_<option>` sets an option."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

from ..module_utils._base.task import Json
from ..module_utils._kube.connection import CONNECTION_SPEC
from ..modules import amd_gpu, ddp_probe, gpu_autoscale, gpu_metrics, nfd, nvidia_gpu, rdma_network, slurm_sweep
from ._arguments import SHARED, Variables, complete, validate

MODULES = {
    module.__name__.rpartition(".")[2]: module
    for module in (nfd, amd_gpu, nvidia_gpu, rdma_network, gpu_metrics, gpu_autoscale, ddp_probe, slurm_sweep)
}
# Options that a role sets itself, or not at all.
_INTERNAL = {*CONNECTION_SPEC, *SHARED, "files", "known_findings", "fail", "hosts", "follow_up"}
COLLECTION_VARIABLES = [f"gpuready_{name}" for name in (*SHARED, "hosts", "in_process")]


def options(module: ModuleType) -> list[str]:
    return [name for name in module.ARGUMENT_SPEC if name not in _INTERNAL]


def checked(role: str, given: Variables, find_file: Callable[[str], str]) -> Json:
    """The parameters that the role would give its module, once the module has found no fault in them."""
    module = MODULES[role]
    args = {option: given.get(f"{role}_{option}") for option in options(module)}
    params, __ = validate(module, complete(module, args, given, find_file))
    module.parse(params)
    return params


def variables() -> list[str]:
    of_roles = (f"{role}_{name}" for role, module in MODULES.items() for name in options(module))
    return [*COLLECTION_VARIABLES, *of_roles, "ddp_probe_address"]  # The last is a host's, for the ssh launcher.
