"""The GPUs as torch numbers them, and which card each one is."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contracts import Card, Device
from reading import short_bus, text_of

_ORDERING = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def describe(properties: Sequence[Any], cards: Sequence[Card]) -> list[Device]:
    """`properties` are torch's. Older releases give neither a UUID nor a bus."""
    machine = text_of(Path("/proc/sys/kernel/random/boot_id"))
    devices = []
    for index, own in enumerate(properties):
        bus = _named_card(own, cards) or (cards[index]["bus"] if _in_order(properties, cards) else None)
        devices.append(
            Device(
                bus=bus,
                identity=f"{machine}/{getattr(own, 'uuid', '')}/{bus or index}",
                processors=own.multi_processor_count,
                memory=own.total_memory,
            )
        )
    return devices


def _named_card(own: Any, cards: Sequence[Card]) -> str | None:
    for card in cards:
        if card["uuid"] == f"GPU-{getattr(own, 'uuid', None)}":
            return card["bus"]
        if hasattr(own, "pci_bus_id"):
            bus = f"{own.pci_domain_id:04x}:{own.pci_bus_id:02x}:{own.pci_device_id:02x}"
            if short_bus(card["bus"]) == bus:
                return card["bus"]
    return None


def _in_order(properties: Sequence[Any], cards: Sequence[Card]) -> bool:
    """Like cards are numbered as the driver lists them, unless a variable orders them.

    A wrong serial is worse than none.
    """
    plain = ",".join(map(str, range(len(cards))))
    return (
        len(properties) == len(cards)
        and len({own.name for own in properties}) == 1
        and (len(cards) == 1 or all(os.environ.get(name, plain) == plain for name in _ORDERING))
    )
