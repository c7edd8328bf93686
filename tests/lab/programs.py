"""Fetching the lab's programs, and saying what is missing."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from .layout import DEBIAN, PROGRAMS, LabError, environment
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
}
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
        stamp = PROGRAMS / name / "installed"
        if not stamp.exists() or stamp.read_text() != str(specs):
            print(f"lab: fetching {', '.join(specs)}")
            asyncio.run(_install_from_conda_forge(specs, stamp.parent))
            stamp.write_text(str(specs))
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


async def _install_from_conda_forge(specs, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def require():
    if os.geteuid():
        raise LabError("the lab needs root, to make network namespaces and run containers")
    missing = [name for name in (*SYSTEM, "containerd", "kubelet", "kube-apiserver", "etcd", "helm") if not found(name)]
    if missing:
        raise LabError(f"the lab needs {', '.join(missing)}. Run `make setup`.")
    try:
        run("unshare", "--net", "--mount", "--pid", "--fork", "true")
    except LabError as error:
        raise LabError(f"the lab needs to make namespaces; a container must be privileged for that. {error}") from None
