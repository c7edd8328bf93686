"""The `rdma_network` options, checked without a cluster."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from typing import Literal

from .._base.options import is_none, typed, unset
from .._base.task import Error, Json, Params
from .._base.text import require_name, words
from .._install.provider import Request
from .._install.site import Site
from .._kube.tolerations import parse_tolerations
from .addons import EFA_PLUGIN, NETWORK_OPERATOR

Mode = Literal["auto", "shared", "host_device", "efa", "none", "theirs"]


@dataclass(frozen=True)
class Settings:
    site: Site
    # The version, namespace and values hold for whichever of these two the mode installs.
    operator: Request
    efa_plugin: Request
    mode: Mode
    interfaces: list[str]
    subnet: ipaddress.IPv4Network | ipaddress.IPv6Network | None
    addresses_per_node: int | None
    mtu: int | None
    network_namespace: str
    driver_enabled: bool
    driver_version: str | None
    spec: Json
    tolerations: list[Json]
    # The options that were not given.
    unset: frozenset[str]


def parse(params: Params) -> Settings:
    mode, interfaces = params["mode"] or "auto", words(params["interfaces"])
    for name in interfaces:
        if not re.fullmatch(r"[\w.-]{1,15}", name, re.ASCII):
            raise Error(f"rdma_network_interfaces has {name!r}, which is not the name of an interface.")
    try:
        subnet = (
            ipaddress.ip_network(params["subnet"].strip())
            if params["subnet"] and not is_none(params["subnet"])
            else None
        )
    except ValueError as error:
        raise Error(f"rdma_network_subnet must be a network such as 192.168.240.0/22: {error}.") from None
    if mode == "host_device" and not (interfaces and subnet):
        raise Error(
            "rdma_network_mode host_device needs rdma_network_subnet, and rdma_network_interfaces: it moves those into "
            "pods, so the nodes' management interface must not be among them."
        )
    if subnet and not interfaces:
        raise Error("rdma_network_subnet needs rdma_network_interfaces, to which the networks are attached.")
    if mode == "efa" and (interfaces or params["driver_enabled"]):
        raise Error("rdma_network_mode efa takes no interfaces, subnet or driver.")
    if params["addresses_per_node"] is not None and params["addresses_per_node"] < max(len(interfaces), 2):
        raise Error("rdma_network_addresses_per_node must be at least 2, and at least the number of interfaces.")
    if params["mtu"] is not None and not 576 <= params["mtu"] <= 65535:
        raise Error("rdma_network_mtu must be from 576 to 65535.")
    network_namespace = params["network_namespace"] or "default"
    require_name("rdma_network_network_namespace", network_namespace)
    return typed(
        Settings,
        params,
        site=Site.from_params(params),
        operator=Request.from_params(params, NETWORK_OPERATOR, "rdma_network"),
        efa_plugin=Request.from_params(params, EFA_PLUGIN, "rdma_network"),
        mode=mode,
        interfaces=interfaces,
        subnet=subnet,
        network_namespace=network_namespace,
        driver_enabled=bool(params["driver_enabled"]),
        spec=params["spec"] or {},
        tolerations=parse_tolerations("rdma_network_tolerations", params["tolerations"]),
        unset=unset(params),
    )
