"""The hardware that each node pretends to have."""

import json

from .layout import hardware, node_index

CARDS = {
    "MI50": {"vendor": "1002", "device": "66a1", "class": "0380"},
    "MI300X": {"vendor": "1002", "device": "74a1", "class": "1200"},
    "MI300X-VF": {"vendor": "1002", "device": "74b5", "class": "1200"},
}
GPUS_PER_NODE = 2
# Every server has a display chip for its console. It must never count as a GPU.
CONSOLE = {"vendor": "1002", "device": "515e", "class": "0300"}


def fit(node, options):
    cards = options["cards"]
    card = CARDS[cards[(node_index(node) - 1) % len(cards)]]
    hardware(node).mkdir(parents=True)
    (hardware(node) / "pci.json").write_text(json.dumps([CONSOLE, *[card] * GPUS_PER_NODE]))
    driver(node).touch()


def driver(node):
    """The file that exists while the node's GPU driver is loaded."""
    return hardware(node) / "driver"


def devices(node):
    """The node's PCI devices. A Node object with no machine behind it has none."""
    listing = hardware(node) / "pci.json"
    return json.loads(listing.read_text()) if listing.exists() else []


def gpus(node):
    return [device for device in devices(node) if device != CONSOLE]
