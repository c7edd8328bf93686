"""Breaking the lab on purpose."""

import re
import shutil

from . import machines
from .keeper import enter
from .layout import STATE, LabError, node_address, node_names, options, pod_subnet, rack_of
from .shell import run, until


def _nodes():
    return node_names(options()["nodes"])


def _known(node):
    if node not in _nodes():
        raise LabError(f"there is no node {node}; the nodes are {', '.join(_nodes())}")
    return node


def _drop(node, peers, match=""):
    """Drop what passes between a node and its peers, pods and hosts alike. The way to the hub stays open."""
    places = [place for peer in peers if peer != node for place in (node_address(peer), pod_subnet(peer))]
    rules = ["add table inet lab"]
    for hook in ("forward", "input", "output") if places else ():
        rules.append(f"add chain inet lab {hook} {{ type filter hook {hook} priority 0; }}")
        rules += [
            f"add rule inet lab {hook} ip {end} {{ {', '.join(places)} }} {match} drop" for end in ("saddr", "daddr")
        ]
    run(*enter(_known(node)), "nft", "-f", "-", input="\n".join(rules))


def shape(inside, link, mbit):
    shaper = ["tbf", "rate", f"{mbit}mbit", "burst", "64k", "latency", "50ms"] if mbit else ["noqueue"]
    run(*inside, "tc", "qdisc", "replace", "dev", link, "root", *shaper)


def slow(node, mbit):
    shape(enter(_known(node)), "eth0", mbit)


def uplink(rack, mbit):
    inside = [node for node in _nodes() if rack_of(node) == rack]
    if not inside:
        raise LabError(f"there is no rack {rack}; start the lab with --racks, and name one such as rack-1")
    if mbit:
        _shape_uplink(rack, mbit)
    else:
        for node in inside:
            _drop(node, [other for other in _nodes() if other not in inside])


def _shape_uplink(rack, mbit):
    for end in ("up", "down"):
        shape(enter(), f"{rack}-{end}", mbit)


def cut(node, peer):
    _drop(node, [_known(peer)] if peer else _nodes())


def mtu(node):
    _drop(node, _nodes(), "meta length > 1200")


def driver(node):
    machines.driver(_known(node)).unlink(missing_ok=True)


def version(version, dead):
    enter()
    if not re.fullmatch(r"\d[\w.-]*", version):
        raise LabError(f"{version} is not a driver's version")
    machines.bad_versions().mkdir(exist_ok=True)
    (machines.bad_versions() / version).write_text("dead" if dead else "slow")


def gpu(node, kind):
    machines.sicken(_known(node), kind)


def api():
    """Kill the API server. It starts again by itself."""
    (STATE / "restart-api").touch()
    until("the API server to stop", lambda: not (STATE / "restart-api").exists())


def controllers():
    """Stop the controller manager for good."""
    run(*enter(pids=True), "kill", "-STOP", (STATE / "controllers-kube-controller-manager.pid").read_text())


def clear():
    shutil.rmtree(machines.bad_versions(), ignore_errors=True)
    for rack in set(filter(None, map(rack_of, _nodes()))):
        _shape_uplink(rack, None)
    for node in _nodes():
        run(*enter(node), "nft", "flush", "ruleset")
        slow(node, None)
        machines.driver(node).touch()
        machines.sicken(node, None)
