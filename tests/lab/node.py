"""Process 1 of a node: containerd and a kubelet."""

import json
import os
import socket
from pathlib import Path

from . import images
from .layout import CNI, KUBECONFIG, SCRATCH, hardware, node_address, pod_subnet
from .shell import START_SECONDS, keep_running, reap_orphans, run, until

# A kubelet sets these for the whole machine unless it finds them set, so it is shown private copies.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def main(name):
    home = SCRATCH / name
    (home / "cni").mkdir(parents=True)
    os.chdir(home)
    socket.sethostname(name)
    _mounts(name, home)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    _configure(name, home)
    keep_running(name, "containerd", "--config", "containerd.toml")
    until("containerd", Path("/run/containerd/containerd.sock").exists, START_SECONDS)
    # All images have the same layer, which the first container unpacks.
    load_images = ["ctr", "--namespace", "k8s.io", "images", "import", "--no-unpack", images.ARCHIVE]
    until("the images", lambda: run(*load_images) is not None, START_SECONDS)
    address = f"--node-ip={node_address(name)}"
    keep_running(name, "kubelet", "--config=kubelet.json", f"--kubeconfig={KUBECONFIG}", address)
    reap_orphans()


def _mounts(name, home):
    for folder in ("/run", "/var/lib", "/var/log"):
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    os.mkdir("/run/hardware")
    run("mount", "--bind", hardware(name), "/run/hardware")
    for key, value in KUBELET_SYSCTLS.items():
        setting, copy = Path("/proc/sys", key), home / key.replace("/", ".")
        if setting.exists():
            copy.write_text(f"{value}\n")
            run("mount", "--bind", copy, setting)
    run("mount", "--make-rshared", "/")


def _configure(name, home):
    ipam = {"type": "host-local", "subnet": pod_subnet(name), "routes": [{"dst": "0.0.0.0/0"}]}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]}
    (home / "cni/pods.conflist").write_text(json.dumps(network))
    (home / "containerd.toml").write_text(f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{CNI}", conf_dir = "{home}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "{images.RUNC}" }}
""")
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/volume-plugins",
    }
    (home / "kubelet.json").write_text(json.dumps(kubelet))
