"""Which variables each role takes. A role calls the module of its name, and `<role>_<option>` sets an option."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..module_utils._base.task import Error, Params
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._probe.settings import replay_path
from ..modules import (
    amd_gpu,
    ddp_probe,
    gpu_autoscale,
    gpu_metrics,
    gpu_patrol,
    gpu_rollout,
    nfd,
    nvidia_gpu,
    rdma_network,
    slurm_sweep,
)
from ._arguments import SHARED, Variables, complete, node_code, role_options, validate

MODULES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        nfd,
        amd_gpu,
        nvidia_gpu,
        rdma_network,
        gpu_metrics,
        gpu_autoscale,
        ddp_probe,
        gpu_patrol,
        gpu_rollout,
        slurm_sweep,
    )
}
COLLECTION_VARIABLES = [f"gpuready_{name}" for name in (*SHARED, "hosts", "in_process")]


def arguments(role: str, given: Variables) -> Params:
    """What the role's variables set. The other options are None."""
    return {option: given.get(f"{role}_{option}") for option in role_options(MODULES[role])}


def checked(role: str, given: Variables, find_file: Callable[[str], str]) -> Params:
    """The parameters that the role would give its module, once the module has found no fault in them."""
    module = MODULES[role]
    params, __ = validate(module, complete(module, arguments(role, given), given, find_file))
    module.parse(params)
    return params


def is_replay(given: Variables) -> bool:
    return bool(replay_path({"replay": str(given.get("ddp_probe_replay", ""))}))


def refuse_replay(given: Variables) -> None:
    """For whatever acts on the probe's verdict, which must not be that of an old run."""
    if is_replay(given):
        raise Error("ddp_probe_replay judges a stored report, and only probe.yml takes it. Unset it for this run.")


def probe_for_another_role(given: Variables, find_file: Callable[[str], str]) -> Params:
    """The probe's parameters and code, for a module that chooses the nodes itself and has credentials of its own."""
    refuse_replay(given)
    (params,) = settings_of(["ddp_probe"], given, find_file).values()
    return {**params, "node_count": None, "partners": 0, "files": {**params["files"], **node_code("probe")}}


def settings_of(roles: Iterable[str], given: Variables, find_file: Callable[[str], str]) -> dict[str, Params]:
    """For a module that spans several roles. It has credentials of its own, so the roles' are left out."""
    return {role: {**checked(role, given, find_file), **dict.fromkeys(CONNECTION_SPEC)} for role in roles}


def variables() -> list[str]:
    of_roles = (f"{role}_{name}" for role, module in MODULES.items() for name in role_options(module))
    of_diagnose = (f"diagnose_{name}" for name in ("files", "job", "selector", "namespace", "slurm_job"))
    # The last is a host's, for the ssh launcher.
    return [*COLLECTION_VARIABLES, *of_roles, *of_diagnose, "ddp_probe_address"]
