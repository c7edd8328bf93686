"""Has a fork server run a Python program, and stands in for that program: it passes signals on, and ends as it does."""

import contextlib
import json
import os
import signal
import socket
import sys

NODE_SOCKET = "/run/hardware/torch.socket"
OPT_OUT = "LAB_NO_PRELOAD"
# The probe's agent in a pod, on a host and in ddp_probe.pyz, and the tests' own training jobs.
_SIGNS_OF_TORCH = ("agent.py", "agent.main", "--agent", "torch.distributed")


def hand_over(path, argv):
    """It never returns."""
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps({"argv": argv, "env": dict(os.environ), "cwd": os.getcwd()}).encode() + b"\n")

    def pass_on(number, __):
        with contextlib.suppress(OSError):
            server.send(bytes([number]))

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    status = int(server.recv(16))
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    # The first process of a container outlives its own signal.
    os._exit(status if status >= 0 else 128 - status)


def at_start_of_node_python():
    """Hand over what is about to import torch. A user other than root may not open the socket, and imports it anew."""
    argv = sys.orig_argv[1:]
    wanted = any(sign in word for sign in _SIGNS_OF_TORCH for word in argv) and OPT_OUT not in os.environ
    # The server cannot take on the interpreter's own options.
    if wanted and (argv[0] in ("-c", "-m") or not argv[0].startswith("-")) and os.access(NODE_SOCKET, os.W_OK):
        hand_over(NODE_SOCKET, argv)


if __name__ == "__main__":
    hand_over(sys.argv[1], sys.argv[2:])
