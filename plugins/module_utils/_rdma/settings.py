"""The `rdma_network` options, checked without a cluster."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass

from .._base.task import Error, Json
from .._base.text import require_name, words
from .._install.components import EFA_PLUGIN, NETWORK_OPERATOR
from .._install.provider import Request
from .._install.site import Site
from .._kube.tolerations import parse_tolerations


@dataclass(frozen=True)
class Settings:
    site: Site
    interfaces: list[str]
    subnet: ipaddress.IPv4Network | ipaddress.IPv6Network | None
    tolerations: list[Json]
    params: Json

    def request(self, mode: str) -> Request:
        return Request.from_params(self.params, EFA_PLUGIN if mode == "efa" else NETWORK_OPERATOR, "rdma_network")


def parse(params: Json) -> Settings:
    mode, interfaces = params["mode"], words(params["interfaces"])
    for name in interfaces:
        if not re.fullmatch(r"[\w.-]{1,15}", name, re.ASCII):
            raise Error(f"rdma_network_interfaces has {name!r}, which is not the name of an interface.")
    try:
        subnet = ipaddress.ip_network(params["subnet"].strip()) if params["subnet"] else None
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
    require_name("rdma_network_network_namespace", params["network_namespace"])
    tolerations = parse_tolerations("rdma_network_tolerations", params["tolerations"])
    settings = Settings(Site.from_params(params), interfaces, subnet, tolerations, params)
    settings.request(mode)
    return settings
