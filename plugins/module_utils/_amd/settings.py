"""The `amd_gpu` options, checked without a cluster."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._base.options import typed, unset
from .._base.pools import Pool, parse_pools
from .._base.task import Error, Json, Params
from .._base.text import release_number, words
from .._install.provider import Request
from .._install.site import Site
from .._kube.tolerations import parse_tolerations
from . import exporter_config
from .addons import AMD_OPERATOR
from .exporter_names import OLDEST, RELEASES


@dataclass(frozen=True)
class AmdPool(Pool):
    exporter_version: str | None = None
    driver_version: str | None = None
    spec: Json = field(default_factory=dict)


DEFAULT_POOL = AmdPool("gpus", {})


@dataclass(frozen=True)
class Settings:
    site: Site
    operator: Request
    pools: list[AmdPool]
    tolerations: list[Json]
    spec: Json
    extra_pci_ids: list[str]
    device_plugin_version: str | None
    cert_manager_version: str | None
    driver_enabled: bool
    driver_version: str | None
    driver_image: str | None
    exporter_enabled: bool
    exporter_version: str | None
    exporter_config_file: str | None
    # Source's name to its content, in the order that they apply.
    exporter_layers: dict[str, Any]
    test_runner_enabled: bool
    partition_profiles: Json
    # The options that were not given.
    unset: frozenset[str]

    def exporter_config(self, version: str, warn: Callable[[str], None] = lambda message: None) -> Json:
        return exporter_config.build(version, self.exporter_layers, not self.exporter_config_file, warn)

    def exporter_version_of(self, pool: AmdPool) -> str | None:
        return pool.exporter_version or self.exporter_version

    def driver_version_of(self, pool: AmdPool) -> str | None:
        return pool.driver_version or self.driver_version


def parse(params: Params) -> Settings:
    layers = {}
    if path := params["exporter_config_file"]:
        layers[path] = exporter_config.parse(params["files"][path], path)
    layers["amd_gpu_exporter_config"] = params["exporter_config"]
    settings = typed(
        Settings,
        params,
        site=Site.from_params(params),
        operator=Request.from_params(params, AMD_OPERATOR, "amd_gpu"),
        pools=parse_pools(AmdPool, "amd_gpu_pools", params["pools"]),
        tolerations=parse_tolerations("amd_gpu_tolerations", params["tolerations"]),
        spec=params["spec"] or {},
        extra_pci_ids=[_pci_id(text) for text in words(params["extra_pci_ids"])],
        driver_enabled=bool(params["driver_enabled"]),
        exporter_layers=layers,
        test_runner_enabled=bool(params["test_runner_enabled"]),
        partition_profiles=params["partition_profiles"] or {},
        unset=unset(params),
    )
    _require_supported("amd_gpu_version", settings.operator.version)
    release_number(settings.cert_manager_version or OLDEST)
    for pool in settings.pools or [DEFAULT_POOL]:
        _require_supported("amd_gpu_exporter_version", settings.exporter_version_of(pool))
        _check_exporter(settings, settings.exporter_version_of(pool))
        if settings.driver_enabled and not (settings.driver_version_of(pool) and settings.driver_image):
            raise Error(
                "amd_gpu_driver_enabled needs amd_gpu_driver_version, and amd_gpu_driver_image: a repository to "
                "which the operator can push the driver that it builds."
            )
    if ":" in (settings.driver_image or "").rpartition("/")[2]:
        raise Error("amd_gpu_driver_image must have no tag. The operator makes one for each kernel.")
    return settings


def _pci_id(text: str) -> str:
    found = re.fullmatch(r"(?:1002:)?(?:0x)?([0-9a-f]{4})", text.lower())
    if not found:
        raise Error(f'amd_gpu_extra_pci_ids has {text!r}. Write four hex digits in quotes, as in "66a1".')
    return found[1]


def _require_supported(variable: str, version: str | None) -> None:
    if version and release_number(version) < release_number(OLDEST):
        raise Error(f"{variable} is {version}, but the oldest that is supported is {OLDEST}.")


def _check_exporter(settings: Settings, asked: str | None) -> None:
    """Until the cards are known, refuse what suits no exporter that they could lead to."""
    errors = []
    for version in [AMD_OPERATOR.spell(asked)] if asked else [settings.operator.version or AMD_OPERATOR.pin, *RELEASES]:
        try:
            settings.exporter_config(version)
            return
        except Error as error:
            errors.append(error)
    raise min(errors, key=lambda error: str(error).count("\n"))
