"""Breaking the lab on purpose."""

from . import machines
from .keeper import enter
from .layout import STATE, LabError, node_names, options, pod_subnet
from .shell import run, until


def _nodes():
    return node_names(options()["nodes"])


def _known(node):
    if node not in _nodes():
        raise LabError(f"there is no node {node}; the nodes are {', '.join(_nodes())}")
    return node


def _drop(node, *matches):
    # The forward hook sees the pods' traffic and spares the kubelet's.
    rules = ["add table inet lab", "add chain inet lab pods { type filter hook forward priority 0; }"]
    rules += [f"add rule inet lab pods {match} drop" for match in matches]
    run(*enter(_known(node)), "nft", "-f", "-", input="\n".join(rules))


def slow(node, mbit):
    shaper = ["tbf", "rate", f"{mbit}mbit", "burst", "64k", "latency", "50ms"]
    run(*enter(_known(node)), "tc", "qdisc", "replace", "dev", "eth0", "root", *shaper)


def cut(node, peer):
    if peer:
        _drop(node, f"ip saddr {pod_subnet(_known(peer))}", f"ip daddr {pod_subnet(peer)}")
    else:
        _drop(node, "")


def mtu(node):
    _drop(node, "meta length > 1200")


def driver(node):
    machines.driver(_known(node)).unlink(missing_ok=True)


def api():
    """Kill the API server. It starts again by itself."""
    (STATE / "restart-api").touch()
    until("the API server to stop", lambda: not (STATE / "restart-api").exists())


def clear():
    for node in _nodes():
        run(*enter(node), "nft", "flush", "ruleset")
        run(*enter(node), "tc", "qdisc", "replace", "dev", "eth0", "root", "noqueue")
        machines.driver(node).touch()
