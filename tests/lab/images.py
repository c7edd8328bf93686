"""Container images. They are empty skeletons; a runc wrapper mounts the machine's programs into each container."""

import hashlib
import io
import json
import platform
import shlex
import sys
import tarfile

from .layout import CGROUP, NODE_PYTHON, NODE_VENV, SCRATCH, STATE, TORCH_IMAGE
from .programs import found
from .standins import nvidia

ARCHIVE = SCRATCH / "images.tar"
RUNC = STATE / "runc"
PAUSE = "localhost/pause:1"
MIRROR = "mirror.lab/gpu"
AMD_VERSIONS = ("v1.3.0", "v1.3.1", "v1.4.1", "v1.5.0", "v1.5.1")
# Real names, so that a pod that names any other image fails to pull it, as it would with a wrong tag.
STAND_INS = [
    "registry.k8s.io/nfd/node-feature-discovery:v0.19.0",
    "registry.k8s.io/nfd/node-feature-discovery:v0.18.3",
    "quay.io/jetstack/cert-manager-controller:v1.21.1",
    "docker.io/library/busybox:1.36",
    "quay.io/prometheus-operator/prometheus-operator:lab",
    "quay.io/prometheus/prometheus:lab",
    "registry.k8s.io/prometheus-adapter/prometheus-adapter:v0.12.0",
    "registry.redhat.io/openshift4/ose-cluster-nfd-rhel9-operator:v4.18",
    "registry.redhat.io/openshift4/ose-node-feature-discovery-rhel9:v4.18",
    "registry.redhat.io/kmm/kernel-module-management-rhel9-operator:v2.4.0",
    "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin:v0.5.20",
    "nvcr.io/nvidia/gpu-operator:v26.3.3",
    "nvcr.io/nvidia/gpu-operator:v26.7.0",
    "nvcr.io/nvidia/cloud-native/network-operator:v26.4.1",
    *(image for __, image in nvidia.OPERANDS.values()),
    *(
        f"nvcr.io/nvidia/mellanox/{name}:network-operator-v26.4.1"
        for name in ("sriov-network-device-plugin", "k8s-rdma-shared-dev-plugin", "nvidia-k8s-ipam", "multus-cni")
    ),
    *(f"docker.io/rocm/k8s-device-plugin:{kind}1.31.0.{n}" for kind in ("", "labeller-") for n in (6, 10)),
    *(
        f"docker.io/rocm/{name}:{version}"
        for name in (
            "gpu-operator",
            "kernel-module-management-operator",
            "device-metrics-exporter",
            "device-config-manager",
            "test-runner",
        )
        for version in AMD_VERSIONS
    ),
]


def _add(tar, name, data=b"", **attributes):
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    for key, value in attributes.items():
        setattr(entry, key, value)
    tar.addfile(entry, io.BytesIO(data))


def _skeleton():
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for folder, mode in {"usr": 0o755, "etc": 0o755, "tmp": 0o1777}.items():
            _add(tar, folder, type=tarfile.DIRTYPE, mode=mode)
        for link in ("bin", "lib", "lib64", "sbin"):
            _add(tar, link, type=tarfile.SYMTYPE, linkname=f"usr/{link}")
    return layer.getvalue()


def build():
    layer = _skeleton()
    manifest = []
    mirrored = [f"{MIRROR}/{name.partition('/')[2]}" for name in STAND_INS if "rocm" not in name]
    paths = {"/usr/bin": [PAUSE, *STAND_INS, *mirrored], f"{NODE_VENV}/bin:/usr/bin:/run/hardware/bin": [TORCH_IMAGE]}
    with tarfile.open(ARCHIVE, "w") as tar:
        _add(tar, "layer.tar", layer)
        for number, (path, tags) in enumerate(paths.items()):
            config = {
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "os": "linux",
                "config": {"Cmd": ["sleep", "infinity"], "Env": [f"PATH={path}"], "StopSignal": "SIGKILL"},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
            }
            _add(tar, f"{number}.json", json.dumps(config).encode())
            manifest.append({"Config": f"{number}.json", "RepoTags": tags, "Layers": ["layer.tar"]})
        _add(tar, "manifest.json", json.dumps(manifest).encode())
    _write_runc_wrapper()


def _mount(source, destination):
    return json.dumps({"destination": destination, "source": source, "type": "bind", "options": ["rbind", "ro"]})


def _write_runc_wrapper():
    programs = {"/usr", sys.prefix, sys.base_prefix, str(NODE_PYTHON), str(NODE_VENV)}
    mounts = "".join(f"{_mount(path, path)}," for path in sorted(programs))
    cards = f"{_mount('/run/hardware', '/run/hardware')},{_mount('/run/hardware/sys/class', '/sys/class')}"
    edits = shlex.quote(
        f's|"mounts":\\[|&{mounts}|;'
        f's|{{"destination":"/sys",[^}}]*}}|&,{cards}|;'
        # This gathers every container under one cgroup, which the keeper removes.
        f's|"cgroupsPath":"/*|"cgroupsPath":"/{CGROUP}/|'
    )
    RUNC.write_text(
        "#!/bin/sh\n"
        f'for word; do [ "$last" = --bundle ] && sed -i {edits} "$word/config.json"; last=$word; done\n'
        f'exec {shlex.quote(found("runc"))} "$@"\n'
    )
    RUNC.chmod(0o755)
