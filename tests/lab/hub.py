"""Process 1 of the lab: the network, the control plane, the nodes and the stand-ins."""

import os
import secrets
import sys
import time

import yaml

from . import charts, hosts, images, machines
from .api import Api
from .layout import (
    API,
    CHART_PORT,
    CHART_REPOSITORY,
    HUB,
    KUBECONFIG,
    LAB,
    SCRATCH,
    STATE,
    TORCH_IMAGE,
    LabError,
    node_address,
    node_names,
    options,
    pod_subnet,
    rack_of,
)
from .shell import START_SECONDS, keep_running, reap_orphans, run, spawn, until
from .standins import olm


def main():
    nodes = node_names(options()["nodes"])
    SCRATCH.mkdir()
    for folder in (SCRATCH, "/run"):
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    os.chdir(STATE)
    try:
        _start(nodes)
    except LabError:
        for log in sorted(STATE.glob("*.log")):
            print(f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-5:], sep="\n")
        raise
    (STATE / "ready").touch()
    reap_orphans()


def _start(nodes):
    _network(nodes)
    for node in nodes:
        machines.fit(node, options())
    _credentials()
    spawn("etcd", "etcd", "--data-dir", SCRATCH / "etcd", "--quota-backend-bytes", 2**32)
    spawn("api", LAB, "_api")
    images.build()
    charts.build(SCRATCH / "charts")
    spawn("charts", sys.executable, "-m", "http.server", "--bind", HUB, "-d", SCRATCH / "charts", CHART_PORT)
    _inventory(hosts.start(nodes) if options()["slurm"] else {})
    api = Api()
    until("the API server", lambda: api.is_ready() and api.get("/api/v1/namespaces/default"), START_SECONDS)
    common = [f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"]
    signing = ["--service-account-private-key-file=accounts.key", "--root-ca-file=api.crt"]
    # The defaults, 15 s and 5 minutes, would only make the tests wait.
    scaling = ["--horizontal-pod-autoscaler-sync-period=2s", "--horizontal-pod-autoscaler-downscale-stabilization=4s"]
    volumes = f"--flex-volume-plugin-dir={SCRATCH}/volumes"
    keep_running("controllers", "kube-controller-manager", *common, *signing, volumes, "--kube-api-qps=200", *scaling)
    keep_running("scheduler", "kube-scheduler", *common)
    for node in nodes:
        namespaces = ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        started = spawn(node, "nsenter", f"--net=/run/netns/{node}", *namespaces, LAB, "_node", node)
        (STATE / f"{node}.pid").write_text(str(started.pid))
    until("the nodes", lambda: sum(map(_usable, api.items("/api/v1/nodes"))) == len(nodes), START_SECONDS)
    if options()["openshift"]:
        olm.install(api, nodes)
    if options()["workload"]:
        _workload(api)
    spawn("standins", LAB, "_standins")
    if options()["slurm"]:
        states = ["sinfo", "--noheader", "--Node", "--format=%T"]
        until("Slurm", lambda: run(*states).split() == ["idle"] * len(nodes), START_SECONDS)
    account = "/api/v1/namespaces/default/serviceaccounts/default"
    until("the default service account", lambda: api.get(account), START_SECONDS)


def _workload(api):
    """The Deployment of examples/autoscale.yml."""
    vendor = {"1002": "amd", "10de": "nvidia"}[machines.gpus("gpu-1")[0]["vendor"]]
    container = {"name": "server", "image": "busybox:1.36", "resources": {"limits": {f"{vendor}.com/gpu": 1}}}
    labels = {"app": "inference"}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    }
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": "serving"}})
    api.request(
        "POST", "/apis/apps/v1/namespaces/serving/deployments", {"metadata": {"name": "inference"}, "spec": spec}
    )


def _usable(node):
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"]["conditions"])
    return ready and not node["spec"].get("taints")


def _network(nodes):
    """One bridge, or one for each rack with an uplink to it; one link to each node; and no default route anywhere."""
    hub = ["link set lo up", "link add br0 type bridge", f"addr add {HUB}/24 dev br0", "link set br0 up"]
    for rack in dict.fromkeys(filter(None, map(rack_of, nodes))):
        hub += [f"link add {rack} type bridge", f"link add {rack}-up type veth peer name {rack}-down"]
        hub += [f"link set {rack} up", f"link set {rack}-up master {rack} up", f"link set {rack}-down master br0 up"]
    for node in nodes:
        hub += [f"netns add {node}", f"link add {node} type veth peer name eth0 netns {node}"]
        hub += [
            f"link set {node} master {rack_of(node) or 'br0'} up",
            f"route add {pod_subnet(node)} via {node_address(node)}",
        ]
    run("ip", "-batch", "-", input="\n".join(hub))
    for node in nodes:
        own = ["link set lo up", f"addr add {node_address(node)}/24 dev eth0", "link set eth0 up"]
        own += [f"route add {pod_subnet(peer)} via {node_address(peer)}" for peer in nodes if peer != node]
        run("ip", "-n", node, "-batch", "-", input="\n".join(own))


def _credentials():
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "api.key"]
    name = ["-subj", "/CN=api", "-addext", f"subjectAltName=IP:{HUB}"]
    run("openssl", "req", "-x509", *key, *name, "-days", 30, "-out", "api.crt")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.key")
    token = secrets.token_hex(16)
    (STATE / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": API, "certificate-authority": str(STATE / "api.crt")}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }
    KUBECONFIG.write_text(yaml.safe_dump(config))
    KUBECONFIG.chmod(0o600)


def _inventory(groups):
    settings = {"gpuready_chart_repository": CHART_REPOSITORY, "ddp_probe_image": TORCH_IMAGE}
    localhost = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    inventory = {
        "all": {"hosts": {"localhost": localhost}, "vars": {**settings, "ddp_probe_backend": "gloo"}},
        **groups,
    }
    (STATE / "inventory.yml").write_text(yaml.safe_dump(inventory))


def serve_api():
    """Run the API server, and start it again when it ends or `lab fault api` asks."""
    restart = STATE / "restart-api"
    while True:
        server = spawn(
            "api",
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={HUB}",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://lab",
            "--service-cluster-ip-range=10.78.0.0/24",
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged",
        )
        while server.poll() is None and not restart.exists():
            time.sleep(0.1)
        server.kill()
        server.wait()
        restart.unlink(missing_ok=True)
