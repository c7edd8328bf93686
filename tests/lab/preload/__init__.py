"""Spares the tests the imports of torch and Ansible.

Fork servers make each import once for all labs. The programs that they fork are the real ones.
"""

import contextlib
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from ..layout import NODE_VENV, ROOT, TORCH_PYTHON, hardware, node_names, options
from . import client

FOLDER = ROOT / ".lab/preload"
TORCH_SOCKET, ANSIBLE_SOCKET = FOLDER / "torch", FOLDER / "ansible"
# DistributedDataParallel imports the second.
TORCH_MODULES = ["torch.distributed.run", "torch._dynamo"]
ANSIBLE_MODULES = ["ansible_imports"]
# For a probe whose agents import torch themselves. That gives a test some seconds to look at their pods.
SLOW_START = {"ddp_probe_env": {client.OPT_OUT: "1"}}


@contextlib.contextmanager
def fork_server(python, modules, path, env):
    """It ends with this process at the latest."""
    with socket.socket(socket.AF_UNIX) as listener:
        # A socket's path may be only 107 bytes long.
        with contextlib.chdir(path.parent):
            listener.bind(path.name)
        path.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        argv = ["setpriv", "--pdeathsig", "KILL", python, Path(__file__).with_name("server.py"), *modules]
        server = subprocess.Popen(argv, cwd=ROOT, env=env, stdin=listener, stdout=subprocess.DEVNULL)
    with server:
        try:
            yield
        finally:
            server.kill()


@contextlib.contextmanager
def servers(env):
    """`env` is that of the playbooks, since Ansible reads its settings while it is imported."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(mode=0o700)
    (packages,) = NODE_VENV.glob("lib/*/site-packages")
    shutil.copy(client.__file__, packages / "lab_preload.py")
    hook = packages / "lab_preload.pth"
    hook.write_text("import lab_preload; lab_preload.at_start_of_node_python()\n")
    try:
        with (
            fork_server(TORCH_PYTHON, TORCH_MODULES, TORCH_SOCKET, {**env, "OMP_NUM_THREADS": "1"}),
            fork_server(sys.executable, ANSIBLE_MODULES, ANSIBLE_SOCKET, {**env, "ANSIBLE_LOCAL_TEMP": str(FOLDER)}),
        ):
            yield
    finally:
        hook.unlink()
        shutil.rmtree(FOLDER)


def offer_torch():
    """Let the nodes of the running lab use the server."""
    for node in node_names(options()["nodes"]):
        (hardware(node) / Path(client.NODE_SOCKET).name).hardlink_to(TORCH_SOCKET)


def ansible_playbook():
    """The command that takes the place of `ansible-playbook`, in the root of the clone."""
    program = Path(sys.prefix) / "bin/ansible-playbook"
    return [sys.executable, "-I", "-S", client.__file__, str(ANSIBLE_SOCKET.relative_to(ROOT)), str(program)]
