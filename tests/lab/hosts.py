"""The nodes as plain hosts: a real slurmd and sshd on each, which see the machine's own files."""

import shlex
import sys
from pathlib import Path

from . import machines
from .layout import DEBIAN, HUB, NODE_VENV, STATE, hardware, node_address
from .shell import run, spawn

FOLDER = STATE / "slurm"
COMMANDS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")


# It gives a daemon the node's name and cards.
_AS_NODE = """set -e
hostname "$0"
mkdir -p /run/hardware
mount --bind "$1" /run/hardware
mount --bind /run/hardware/sys/class /sys/class
mount -t overlay -o lowerdir=/run/hardware/bin:/usr/bin overlay /usr/bin
shift
exec "$@"
"""


def start(nodes):
    """Return the inventory's groups."""
    (FOLDER / "bin").mkdir(parents=True)
    libraries = next(DEBIAN.glob("usr/lib/*-linux-gnu"))
    unpacked = ["env", f"LD_LIBRARY_PATH={libraries}:{libraries}/slurm-wlm"]
    for name in COMMANDS:
        (FOLDER / "bin" / name).write_text(
            f'#!/bin/sh\nexec {shlex.join([*unpacked, f"{DEBIAN}/usr/bin/{name}"])} "$@"\n'
        )
        (FOLDER / "bin" / name).chmod(0o755)
    # The daemons go by their own names, and slurmd looks for slurmstepd in one place only.
    (FOLDER / "sbin").mkdir()
    for name in ("slurmctld", "slurmd", "slurmstepd"):
        (FOLDER / "sbin" / name).symlink_to(DEBIAN / f"usr/sbin/{name}-wlm")
    run("mount", "-t", "overlay", "-o", f"lowerdir={FOLDER}/sbin:/usr/sbin", "overlay", "/usr/sbin")
    # Only the lab's processes see these copies.
    added = {
        "hosts": "".join(f"{node_address(node)} {node}\n" for node in nodes),
        "passwd": "sshd:x:65533:65534::/run/sshd:/usr/sbin/nologin\n",
    }
    for name, lines in added.items():
        (FOLDER / name).write_text(Path("/etc", name).read_text() + lines)
        run("mount", "--bind", FOLDER / name, f"/etc/{name}")
    _configure_slurm(nodes, libraries / "slurm-wlm")
    _configure_ssh()
    spawn("slurmctld", *unpacked, "/usr/sbin/slurmctld", "-D")
    sshd = [*unpacked, DEBIAN / "usr/sbin/sshd", "-D", "-e", "-f", FOLDER / "sshd_config"]
    spawn("sshd", *sshd)
    # What is mounted later reaches the nodes, as a shared file system would.
    run("mount", "--make-rshared", "/")
    for node in nodes:
        inside = [
            "nsenter",
            f"--net=/run/netns/{node}",
            "unshare",
            "--uts",
            "--mount",
            "--propagation=slave",
            "sh",
            "-c",
            _AS_NODE,
            node,
            hardware(node),
        ]
        spawn("slurmd", *inside, *unpacked, "/usr/sbin/slurmd", "-D", "-N", node)
        spawn("sshd", *inside, *sshd)
    access = {
        "ansible_ssh_private_key_file": str(FOLDER / "key"),
        "ansible_ssh_common_args": (
            f"-o UserKnownHostsFile={FOLDER}/known_hosts -o ControlMaster=no -o ControlPath=none"
        ),
        "ansible_python_interpreter": sys.executable,
        "ansible_remote_tmp": str(FOLDER / "ansible"),
        "ansible_pipelining": True,
    }
    return {
        "gpu_nodes": {"hosts": {node: {"ansible_host": node_address(node)} for node in nodes}, "vars": access},
        "login_nodes": {"hosts": {"login": {"ansible_host": HUB}}, "vars": access},
    }


def _configure_slurm(nodes, plugins):
    settings = {
        "ClusterName": "lab",
        "SlurmctldHost": f"{run('hostname', '-s').strip()}({HUB})",
        "PluginDir": plugins,
        "PlugStackConfig": "/dev/null",
        "SlurmUser": "root",
        # Nothing outside the lab's namespaces can reach it.
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "bf_interval=1,batch_sched_delay=0,"
        "sched_min_interval=0,sched_interval=1,requeue_delay=0",
        # A cut between two nodes must not cut the controller's way to either.
        "TreeWidth": 65533,
        "GresTypes": "gpu",
        "ReturnToService": 2,
        "KillWait": 2,
        "MpiDefault": "none",
        "StateSaveLocation": FOLDER / "state",
        "SlurmdSpoolDir": FOLDER / "spool-%n",
        "SlurmctldPidFile": FOLDER / "slurmctld.pid",
        "SlurmdPidFile": FOLDER / "%n.pid",
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    lines += [
        f"NodeName={node} NodeAddr={node_address(node)} CPUs=16 RealMemory=8000 "
        f"Gres=gpu:{machines.PER_NODE} Features=lab"
        for node in nodes
    ]
    lines.append("PartitionName=gpu Nodes=ALL Default=YES MaxTime=120 State=UP")
    (FOLDER / "slurm.conf").write_text("\n".join(lines) + "\n")
    (FOLDER / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")


def _configure_ssh():
    Path("/run/sshd").mkdir(mode=0o755)
    for name in ("key", "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", FOLDER / name)
    (FOLDER / "known_hosts").write_text("* " + (FOLDER / "host_key.pub").read_text())
    path = f"{NODE_VENV}/bin:{FOLDER}/bin:/usr/bin:/bin"
    (FOLDER / "sshd_config").write_text(f"""
HostKey {FOLDER}/host_key
AuthorizedKeysFile {FOLDER}/key.pub
PasswordAuthentication no
PidFile none
StrictModes no
SetEnv PATH={path} SLURM_CONF={FOLDER}/slurm.conf
""")
