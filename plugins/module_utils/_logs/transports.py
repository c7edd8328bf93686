"""Which transports NCCL used. Only its `via` lines prove that; the others say what it considered."""

from __future__ import annotations

import re
from collections.abc import Iterable

# What leaves a node. `network` is a plugin that we do not know.
NETWORKS = frozenset({"IB", "RoCE", "EFA", "libfabric", "sockets", "network"})
ANCHORS = (" via ", "NET/IB", "Selected Provider", "Selected provider")
_VIA = re.compile(r"\] via (?:(P2P|SHM)/|direct (shared) memory|(?:COLL)?NET/([^/]+)/\d+(\S*))")
_DEVICES = re.compile(r"NET/IB\S* ?: Using .*?/(IB|RoCE)")
_PROVIDER = re.compile(r"Selected [Pp]rovider is (\w+)")


class Transports:
    def __init__(self) -> None:
        self._inside: set[str] = set()
        # A network's name in the log, and whether GPUDirect was on: a rank can have it for some channels only.
        self._networks: set[tuple[str, bool]] = set()
        self._link_layer = "IB"
        self._provider = ""

    @classmethod
    def of(cls, lines: Iterable[str]) -> Transports:
        transports = cls()
        for line in lines:
            transports.read(line)
        return transports

    def read(self, line: str) -> None:
        if via := _VIA.search(line):
            if via[3]:
                if len(self._networks) < 100:
                    self._networks.add((via[3], "/GDRDMA" in via[4]))
            else:
                self._inside.add(via[1] or "SHM")
        elif devices := _DEVICES.search(line):
            self._link_layer = devices[1]
        elif provider := _PROVIDER.search(line):
            self._provider = provider[1]

    def _name(self, network: str) -> str:
        if network.startswith("IB"):
            return self._link_layer
        if "Libfabric" in network or network == "OFI":
            default = "EFA" if "AWS" in network and not self._provider else "libfabric"
            return {"efa": "EFA", "tcp": "sockets", "sockets": "sockets"}.get(self._provider, default)
        return "sockets" if network == "Socket" else "network"

    def names(self) -> set[str]:
        return self._inside | {self._name(network) for network, __ in self._networks}

    @property
    def gpudirect(self) -> bool:
        return any(direct for __, direct in self._networks)

    def as_json(self) -> list[str]:
        names = sorted(self.names())
        return [*names, "GPUDirect"] if self.gpudirect else names
