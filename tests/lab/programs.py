"""Fetching the lab's programs, and saying what is missing."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from .layout import DEBIAN, NODE_PYTHON, NODE_VENV, PROGRAMS, LabError, environment
from .shell import run

CONDA = {
    "conda": [
        *(f"kubernetes-{part}=1.34.3" for part in ("server", "node", "client")),
        "kubernetes-helm=4.2",
        "etcd",
        "runc",
        "cni-plugins",
    ],
    "oc": ["openshift-cli"],
    # The oldest Python that the nodes may have, and one of the releases whose store takes no listening socket.
    "old-torch": ["python=3.9", "pytorch 2.5.* cpu_generic*"],
    "helm3": ["kubernetes-helm=3.19"],
    NODE_PYTHON.name: ["python=3.11"],
}
NODE_PACKAGES = ["torch==2.13.0", "numpy"]
# Debian packages that are unpacked rather than installed, so that no system service starts, by a file of theirs.
UNPACKED = {
    "usr/bin/containerd": ["containerd"],
    "usr/bin/promtool": ["prometheus"],
    "usr/sbin/sshd": ["openssh-server", "libwrap0"],
    "usr/sbin/slurmd-wlm": ["slurmd", "slurmctld", "slurm-client", "slurm-wlm-basic-plugins", "libhwloc15", "libnuma1"],
}
# Program to Debian package.
SYSTEM = {
    "ip": "iproute2",
    "tc": "iproute2",
    "nft": "nftables",
    "openssl": "openssl",
    "ssh": "openssh-client",
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "setpriv": "util-linux",
}


def found(program):
    return shutil.which(program, path=environment()["PATH"])


def setup():
    for name, specs in CONDA.items():
        _install_once(PROGRAMS / name, specs, _install_from_conda_forge)
    _install_once(NODE_VENV, NODE_PACKAGES, _install_with_pip)
    packages = sorted({package for program, package in SYSTEM.items() if not found(program)})
    unpack = [name for file, names in UNPACKED.items() if not (DEBIAN / file).exists() for name in names]
    if not packages and not unpack:
        return
    if os.geteuid() or not found("apt-get"):
        raise LabError(f"run `make setup` as root on Debian or Ubuntu, to fetch {', '.join([*packages, *unpack])}")
    print(f"lab: fetching {', '.join([*packages, *unpack])}")
    run("apt-get", "update")
    if packages:
        run("apt-get", "install", "--yes", "--no-install-recommends", *packages)
    for name in unpack:
        with tempfile.TemporaryDirectory() as folder:
            run("apt-get", "download", name, cwd=folder)
            run("dpkg", "-x", next(Path(folder).glob("*.deb")), DEBIAN)


def _install_once(prefix, specs, install):
    stamp = prefix / "installed"
    if not stamp.exists() or stamp.read_text() != str(specs):
        print(f"lab: fetching {', '.join(specs)}")
        install(specs, prefix)
        stamp.write_text(str(specs))


def _install_from_conda_forge(specs, prefix):
    import rattler

    async def install():
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(install())


def _install_with_pip(specs, prefix):
    run(NODE_PYTHON / "bin/python", "-m", "venv", "--clear", prefix)
    run(prefix / "bin/pip", "install", *specs)
    # Containers mount it read-only, so each would otherwise compile the standard library anew.
    run(prefix / "bin/python", "-m", "compileall", "-q", "-x", "test", *NODE_PYTHON.glob("lib/python3.??"))


def require():
    if os.geteuid():
        raise LabError("the lab needs root, to make network namespaces and run containers")
    missing = [name for name in (*SYSTEM, "containerd", "kubelet", "kube-apiserver", "etcd", "helm") if not found(name)]
    missing += [] if (NODE_VENV / "installed").exists() else ["torch"]
    if missing:
        raise LabError(f"the lab needs {', '.join(missing)}. Run `make setup`.")
    try:
        run("unshare", "--net", "--mount", "--pid", "--fork", "true")
    except LabError as error:
        raise LabError(f"the lab needs to make namespaces; a container must be privileged for that. {error}") from None
