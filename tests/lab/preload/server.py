"""A fork server: it imports the modules that it is given once, and forks to run each client's Python program.

The program gets the client's command line, environment, folder, standard streams and namespaces. It runs on the nodes'
Python too, and so uses only the standard library.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import struct
import sys
import tempfile

# The mount namespace comes last, since it hides the client's entry in /proc.
NAMESPACES = ("ipc", "net", "pid", "uts", "mnt")


def main(modules):
    listener = socket.socket(fileno=0)
    for name in modules:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        client = listener.accept()[0]
        if not os.fork():
            break
        client.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile() as lines:
        request = json.loads(lines.readline())
    _enter_namespaces_of(client)
    # Only a child is in the process namespace that was entered.
    if program := os.fork():
        for stream in streams:
            os.close(stream)
        _supervise(program, client)
    client.close()
    _run(streams, **request)


def _enter_namespaces_of(client):
    pid = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in NAMESPACES:
        with open(f"/proc/{pid}/ns/{kind}") as namespace:
            if libc.setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot enter the client's {kind} namespace")


def _supervise(program, client):
    """Pass the client's signals on, kill the program if the client goes, and tell the client how the program ended."""

    def report_end(*__):
        ended, status = os.waitpid(program, os.WNOHANG)
        if ended:
            with contextlib.suppress(OSError):
                client.sendall(str(os.waitstatus_to_exitcode(status)).encode())
            os._exit(0)

    # The kernel allows no thread in a process that has entered a process namespace.
    signal.signal(signal.SIGCHLD, report_end)
    report_end()
    with contextlib.suppress(OSError):
        while number := client.recv(1):
            os.kill(program, number[0])
    os.kill(program, signal.SIGKILL)
    while True:
        signal.pause()


def _run(streams, argv, env, cwd):
    """Do what `python ARGV` does."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for stream in set(streams) - {0, 1, 2}:
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    if argv[0] == "-c":
        sys.argv, sys.path[0] = ["-c", *argv[2:]], ""
        exec(compile(argv[1], "<string>", "exec"), {"__name__": "__main__"})
    elif argv[0] == "-m":
        sys.argv, sys.path[0] = argv[1:], cwd
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = argv, os.path.dirname(os.path.realpath(argv[0]))
        runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
