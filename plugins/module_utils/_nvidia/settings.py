"""The `nvidia_gpu` options, checked without a cluster."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.data import dig
from .._base.options import is_none, typed, unset
from .._base.pools import Pool, label_selector, parse_pools
from .._base.task import Error, Json, Params
from .._base.text import release_number
from .._install.provider import Request
from .._install.site import Site
from .._kube.tolerations import parse_tolerations
from . import counters
from .addons import NVIDIA_OPERATOR

_OLDEST = "v25.3.0"


@dataclass(frozen=True)
class NvidiaPool(Pool):
    mig_profile: str | None
    time_slices: int


@dataclass(frozen=True)
class Settings:
    site: Site
    operator: Request
    pools: list[NvidiaPool]
    tolerations: list[Json]
    driver_enabled: bool | None
    driver_version: str | None
    toolkit_enabled: bool | None
    exporter_enabled: bool
    mig_strategy: str | None
    counters: str | None
    counters_warnings: list[str]
    # The options that were not given.
    unset: frozenset[str]


def parse(params: Params) -> Settings:
    operator = Request.from_params(params, NVIDIA_OPERATOR, "nvidia_gpu")
    version = release_number(operator.version or NVIDIA_OPERATOR.pin)
    if version < release_number(_OLDEST):
        raise Error(f"nvidia_gpu_version is {operator.version}, but the oldest that is supported is {_OLDEST}.")
    manager = dig(operator.values, "driver", "manager", "version", default="v0.9.0" if version == (25, 10, 0) else "")
    if manager == "v0.9.0" and dig(operator.values, "driver", "rdma", "useHostMofed"):
        raise Error(
            "With useHostMofed, driver-manager v0.9.0 waits for MOFED for ever. Use operator v25.10.1 or newer."
        )
    driver_version = None if is_none(params["driver_version"]) else params["driver_version"]
    if driver_version and params["driver_enabled"] is False:
        raise Error("nvidia_gpu_driver_version has no effect with nvidia_gpu_driver_enabled: false. Remove one.")
    pools = parse_pools(NvidiaPool, "nvidia_gpu_pools", params["pools"])
    for pool in pools:
        label_selector(f"The MIG profile of pool {pool.name}", {"mig_profile": pool.mig_profile or ""})
        if not 1 <= pool.time_slices <= 128:
            raise Error(f"Pool {pool.name} has {pool.time_slices} time slices, but takes 1 to 128.")
    path = None if is_none(params["counters_file"]) else params["counters_file"]
    newer = version > release_number(NVIDIA_OPERATOR.pin) or bool(dig(operator.values, "dcgmExporter", "version"))
    warnings: list[str] = []
    return typed(
        Settings,
        params,
        driver_version=driver_version,
        site=Site.from_params(params),
        operator=operator,
        pools=pools,
        tolerations=parse_tolerations("nvidia_gpu_tolerations", params["tolerations"]),
        counters=counters.normalise(params["files"][path], path, newer, warnings.append) if path else None,
        counters_warnings=warnings,
        unset=unset(params),
    )
