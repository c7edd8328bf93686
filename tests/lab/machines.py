"""The hardware that each node pretends to have."""

import json

from . import cards
from .layout import STATE, LabError, hardware, node_index


def _device(text):
    return dict(zip(("vendor", "device", "class"), text.split(":"), strict=True))


CARDS = {
    "MI50": _device("1002:66a1:0380"),
    "MI300X": _device("1002:74a1:1200"),
    "MI300X-VF": _device("1002:74b5:1200"),
    "H100": _device("10de:2330:0302"),
}
VENDORS = {"amd": ["MI50"], "nvidia": ["H100"], "mixed": ["MI50", "H100"]}
ADAPTERS = {
    "infiniband": _device("15b3:1021:0207"),
    "roce": _device("15b3:1021:0200"),
    "efa": _device("1d0f:efa1:0200"),
}
PER_NODE = 2
# Every server has a display chip for its console. It must never count as a GPU.
CONSOLE = _device("1002:515e:0300")


def fit(node, options):
    """The nodes are split evenly among the cards. Those with NVIDIA cards have InfiniBand, unless told otherwise."""
    models = options["cards"] or VENDORS[options["gpus"]]
    card = CARDS[models[(node_index(node) - 1) * len(models) // options["nodes"]]]
    adapter = ADAPTERS.get(options["adapters"] or ("infiniband" if card["vendor"] == "10de" else "none"))
    hardware(node).mkdir(parents=True)
    (hardware(node) / "pci.json").write_text(json.dumps([CONSOLE, *filter(None, [card, adapter] * PER_NODE)]))
    driver(node).touch()
    sicken(node, None)


def sicken(node, kind):
    """Give the node's last card a fault, or none."""
    vendor = gpus(node)[0]["vendor"]
    faults = cards.AMD_FAULTS if vendor == "1002" else cards.NVIDIA_FAULTS
    if kind and kind not in faults:
        raise LabError(f"the cards of {node} cannot show {kind}, only {', '.join(faults)}")
    cards.write(node, vendor, [*[{}] * (PER_NODE - 1), faults.get(kind, {})])


def driver(node):
    """The file that exists while the node's GPU driver is loaded."""
    return hardware(node) / "driver"


def load_driver(node, version):
    if driver_version(node) != version:
        driver(node).write_text(version)


def driver_version(node):
    """Empty for the node's own driver."""
    return driver(node).read_text() if driver(node).exists() else ""


def bad_versions():
    """A folder with a file for each, which says `slow` or `dead`."""
    return STATE / "bad-versions"


def driver_fault(node):
    path = bad_versions() / driver_version(node)
    return path.read_text() if path.is_file() else None


def devices(node):
    return json.loads((hardware(node) / "pci.json").read_text())


def gpus(node, vendor=None):
    return [device for device in devices(node) if device in CARDS.values() and vendor in (None, device["vendor"])]


def working_gpus(node, vendor):
    return gpus(node, vendor) if driver(node).exists() and driver_fault(node) != "dead" else []


def adapters(node, vendor):
    return [device for device in devices(node) if device in ADAPTERS.values() and device["vendor"] == vendor]
