"""A node's GPUs, by the names that findings and the vendor know them by."""

from __future__ import annotations

from typing import NamedTuple

from ..contracts import Card, Device, Facts


class Gpu(NamedTuple):
    node: str
    # As torch numbers it. A card that torch was not asked about follows the others, in the driver's order.
    number: int
    model: str
    card: Card | None
    device: Device | None

    def __str__(self) -> str:
        if not self.card:
            return f"GPU {self.number}"
        serial = f"serial {self.card['serial']}" if self.card["serial"] else "serial unknown"
        return f"GPU {self.number} (bus {self.card['bus']}, {serial})"

    def at_first(self, reading: str) -> float | None:
        """What its card said before any load."""
        return self.card["state"].get(reading) if self.card else None


def gpus_of(node: str, facts: Facts) -> list[Gpu]:
    """A card that is known to be hidden from torch is left out: no job that is started this way can use it."""
    cards = {card["bus"]: card for card in facts["cards"]}
    gpus = [
        Gpu(node, number, model, cards.get(device["bus"] or ""), device)
        for number, (model, device) in enumerate(zip(facts["gpus"], facts["devices"]))
    ]
    seen = {gpu.card["bus"] for gpu in gpus if gpu.card}
    all_known = bool(gpus) and all(gpu.card for gpu in gpus)
    for bus, card in cards.items():
        if bus not in seen and (not all_known or card["state"].get("lost")):
            gpus.append(Gpu(node, len(gpus), card["model"], card, None))
    return gpus
