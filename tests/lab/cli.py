"""The lab's commands."""

import argparse
import os
import sys

from . import cards, faults, hub, keeper, machines, node, programs
from .layout import LOAD, MAX_NODES, LabError, environment
from .standins import controller

# What the lab runs inside itself.
INTERNAL = {
    "_keep": lambda owner: keeper.keep(int(owner)),
    "_hub": hub.main,
    "_api": hub.serve_api,
    "_node": node.main,
    "_standins": controller.main,
}


def up(nodes, owner, **options):
    keeper.up({"nodes": nodes, **options}, owner)
    print(f"lab: {nodes} nodes are ready. Try `tests/lab/lab run -- ansible-playbook site.yml`.")


def run(command):
    argv = [*keeper.enter(), *command]
    os.execvpe(argv[0], argv, environment())


def load(percent):
    keeper.enter()
    LOAD.write_text(str(percent))


def parser():
    def add(commands, function, summary):
        command = commands.add_parser(function.__name__, help=summary)
        command.set_defaults(function=function)
        return command

    root = argparse.ArgumentParser(prog="lab", description="A real Kubernetes cluster on this machine.")
    commands = root.add_subparsers(required=True)
    add(commands, programs.setup, "fetch the lab's programs")
    start = add(commands, up, "start the lab")
    start.add_argument("--nodes", type=int, default=4, choices=range(1, MAX_NODES + 1), metavar="N")
    start.add_argument("--gpus", choices=machines.VENDORS, default="amd", help="the vendor of the nodes' cards")
    start.add_argument("--cards", nargs="+", choices=machines.CARDS, help="the models, in place of --gpus")
    start.add_argument("--adapters", choices=[*machines.ADAPTERS, "none"], help="the nodes' RDMA adapters")
    start.add_argument("--racks", type=int, nargs="?", const=2, choices=range(2, 9), help="split the nodes among racks")
    start.add_argument("--openshift", action="store_true", help="install operators through a stand-in for OLM")
    start.add_argument("--slurm", action="store_true", help="add Slurm and an SSH server on each node")
    start.add_argument("--workload", action="store_true", help="add the Deployment of examples/autoscale.yml")
    start.add_argument("--owner", type=int, metavar="PID", help="stop the lab when this process ends")
    add(commands, run, "run a command with the lab's cluster and inventory").add_argument("command", nargs="+")
    add(commands, keeper.down, "stop the lab and remove its files")

    add(commands, load, "set how busy the GPUs that pods hold appear").add_argument("percent", type=int)

    kinds = commands.add_parser("fault", help="break something").add_subparsers(required=True)
    slow = add(kinds, faults.slow, "limit what a node sends")
    slow.add_argument("node")
    slow.add_argument("--mbit", type=int, default=200)
    cut = add(kinds, faults.cut, "cut a node off from all others, or from one")
    cut.add_argument("node")
    cut.add_argument("peer", nargs="?")
    uplink = add(kinds, faults.uplink, "cut a rack off from the others, or slow its uplink")
    uplink.add_argument("rack", help="rack-1, rack-2 and so on")
    uplink.add_argument("--mbit", type=int, help="the speed that is left; without it the uplink is dead")
    add(kinds, faults.mtu, "drop a node's large packets").add_argument("node")
    add(kinds, faults.driver, "unload a node's GPU driver").add_argument("node")
    version = add(kinds, faults.version, "slow every node while it runs this version of the operator's GPU driver")
    version.add_argument("version")
    version.add_argument("--dead", action="store_true", help="take its GPUs instead")
    gpu = add(kinds, faults.gpu, "make a node's last card call itself sick")
    gpu.add_argument("node")
    gpu.add_argument("kind", choices=cards.NVIDIA_FAULTS)
    add(kinds, faults.api, "kill the API server, which then starts again")
    add(kinds, faults.controllers, "stop the controller manager, until the lab is started again")
    add(kinds, faults.clear, "undo the faults of nodes")
    return root


def main():
    try:
        if len(sys.argv) > 1 and sys.argv[1] in INTERNAL:
            INTERNAL[sys.argv[1]](*sys.argv[2:])
        else:
            arguments = vars(parser().parse_args())
            arguments.pop("function")(**arguments)
    except LabError as error:
        sys.exit(f"lab: {error}")
