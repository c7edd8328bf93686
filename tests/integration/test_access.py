"""Reaching the API server, and going on when it or we are interrupted."""

import base64
import http.server
import json
import os
import signal
import threading
import time
from pathlib import Path

import pytest
import yaml
from unit import everything

from lab import crds
from lab.layout import API, KUBECONFIG, STATE, LabError
from lab.shell import until
from plugins.module_utils._kube import cached
from plugins.module_utils._kube.client import connect
from plugins.module_utils._kube.connection import Access
from plugins.module_utils._kube.kinds import CONFIG_MAP
from plugins.module_utils._kube.watch import Watcher

LAB = "--nodes 1"
STRICT = ("apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "-f", "-")
CA = str(STATE / "api.crt")


def client(**options):
    return connect(Access(**(options or {"kubeconfig": str(KUBECONFIG)})))


def token(lab):
    return lab.api.headers["Authorization"].split()[1]


def kubeconfig_with(tmp_path, user, cluster=None):
    config = yaml.safe_load(KUBECONFIG.read_text())
    config["users"][0]["user"] = user
    config["clusters"][0]["cluster"] = cluster or config["clusters"][0]["cluster"]
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return str(tmp_path / "kubeconfig")


def test_a_kill_during_a_helm_install_is_recovered(lab):
    # With this value the stand-in chart has a hook that never ends, so the release stays pending.
    with lab.start("site.yml", "--tags", "nfd", nfd_values={"lab": {"hang": True}}) as process:
        until("the hook", lambda: lab.names("jobs", "-A"))
        family = [process.pid]
        for pid in family:
            family += [
                int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()
            ]
        for pid in family:
            os.kill(pid, signal.SIGKILL)
    assert lab.names("secrets", "-A", "-l", "status=pending-install")
    assert "was left pending-install" in lab.converge("--tags", "nfd").passed().text
    assert lab.releases()["node-feature-discovery"]["status"] == "deployed"


def test_two_runs_at_once_both_converge_with_only_awx_credentials(lab):
    awx = {"KUBECONFIG": None, "K8S_AUTH_HOST": API, "K8S_AUTH_API_KEY": token(lab), "K8S_AUTH_SSL_CA_CERT": CA}
    runs = [lab.start("site.yml", "--skip-tags", "ddp_probe", "-vvv", env=awx) for __ in range(2)]
    outputs = []
    threads = [threading.Thread(target=lambda run=run: outputs.append(lab.finish(run))) for run in runs]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert [token(lab) in play.passed().output for play in outputs] == [False, False]
    assert lab.converge().passed().changed == 0


@pytest.mark.parametrize("in_process", [True, False])
def test_a_tasks_environment_is_applied_and_its_token_masked(lab, in_process):
    environment = {
        "K8S_AUTH_HOST": f"{API}/{token(lab)}",
        "K8S_AUTH_API_KEY": token(lab),
        "K8S_AUTH_VERIFY_SSL": "False",
    }
    result = lab.module(
        "log_info", {"job": token(lab)}, keywords={"environment": environment}, gpuready_in_process=in_process
    )
    assert result["failed"]
    assert "has no pods of ********" in result["msg"]
    assert token(lab) not in result["output"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kubeconfig": "/nowhere"}, "/nowhere does not exist"),
        ({"context": "other"}, "other"),
        ({"api_key": "not-the-token"}, "Check the credentials"),
        ({"impersonate_user": "nobody"}, 'User "nobody" cannot list'),
        ({"host": "https://127.0.0.1:9"}, "Cannot reach the API server at https://127.0.0.1:9"),
    ],
)
def test_bad_credentials_are_named(lab, options, message):
    assert message in lab.module("cluster_info", options)["msg"]


def test_embedded_keys_leave_no_file_behind(lab, tmp_path):
    cluster = {"server": API, "certificate-authority-data": base64.b64encode(Path(CA).read_bytes()).decode()}
    path = kubeconfig_with(tmp_path, {"token": token(lab)}, cluster)
    (tmp_path / "tmp").mkdir()
    assert lab.converge(gpuready_kubeconfig=path, env={"TMPDIR": str(tmp_path / "tmp")}).passed().changed == 0
    assert not list((tmp_path / "tmp").iterdir())


def test_a_token_that_expires_is_renewed(lab, tmp_path):
    def issue(value, expiry):
        status = {"token": value, "expirationTimestamp": expiry}
        answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
        (tmp_path / "credential").write_text(json.dumps(answer))

    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [str(tmp_path / "credential")]}
    issue("stale", "2020-01-01T00:00:00Z")
    with client(kubeconfig=kubeconfig_with(tmp_path, {"exec": plugin})) as cluster:
        issue(token(lab), "2100-01-01T00:00:00Z")
        assert cluster.get(CONFIG_MAP, "kube-root-ca.crt", "default")


def test_throttling_server_errors_and_a_broken_answer_are_retried(lab):
    refusals = [429, 503, 500, 200]

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = b"" if refusals else json.dumps(lab.api.get(self.path)).encode()
            status = refusals.pop(0) if refusals else 200
            self.send_response(status)
            if status == 200:
                self.send_header("Transfer-Encoding", "chunked")
                body = body and b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with client(host=f"http://127.0.0.1:{server.server_port}", api_key="unused") as cluster:
            assert cluster.get(CONFIG_MAP, "kube-root-ca.crt", "default")["data"]
        server.shutdown()
    assert not refusals


def test_diagnose_reads_a_failed_jobs_pods(lab):
    line = "n1:7:7 [0] init.cc:9 NCCL WARN Duplicate GPU detected : rank 0 and rank 1 {{ 7 * 7 }}"
    container = {"name": "main", "image": "busybox:1.36", "command": ["sh", "-c", 'echo "$0"; exit 1', line]}
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    lab.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec})
    until("the job to fail", lambda: lab.names("pods", "--field-selector=status.phase=Failed"))
    text = lab.play("playbooks/diagnose.yml", diagnose_job="train").passed().text
    (pod,) = lab.get("pods", "-l", "job-name=train")["items"]
    assert f"{pod['spec']['nodeName']}: duplicate-gpu" in text
    assert "{{ 7 * 7 }}" in text


def test_diagnose_fails_where_it_has_no_log_to_read(lab):
    container = {"name": "main", "image": "busybox:1.36"}
    for name, spec in {"queued": {"nodeSelector": {"no": "such"}}, "lost": {"nodeName": "gone"}}.items():
        metadata = {"name": name, "labels": {"app": name}}
        lab.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container], **spec}}
        )
    ended = {**container, "state": {"terminated": {"exitCode": 1}}, "ready": False, "restartCount": 0, "imageID": ""}
    lab.api.merge("/api/v1/namespaces/default/pods/lost/status", {"status": {"containerStatuses": [ended]}})
    lab.play("playbooks/diagnose.yml", diagnose_selector="app=lost").failed("None of the logs can be read")
    lab.play("playbooks/diagnose.yml", diagnose_selector="app=queued").failed("no log", "cannot be scheduled")
    lab.kubectl("delete", "pods", "queued", "lost", "--force", "--ignore-not-found")


def test_objects_read_in_slices_are_all_there_and_are_then_watched(lab):
    def make(name):
        lab.api.request("POST", CONFIG_MAP.path("default"), CONFIG_MAP.new(name, metadata={"labels": {"own": name}}))

    names = {f"sliced-{number}" for number in range(90)}
    for name in names:
        make(name)
    lab.kubectl("create", "configmap", "too-long-for-a-label-" + "x" * 60)
    with client() as cluster, Watcher(cluster) as watcher:
        until("the server's cache", lambda: names <= set(cached.names(cluster, CONFIG_MAP)[0]))
        view = watcher.large_view(CONFIG_MAP, lambda item: item["metadata"]["name"], "own")
        assert set(view) == names
        make("later")
        assert watcher.until(lambda: "later" in view, 30)


def test_lists_are_paged_and_watches_outlive_a_restart_that_expires_them(lab):
    def make(name):
        lab.api.request("POST", CONFIG_MAP.path("default"), CONFIG_MAP.new(name, metadata={"labels": {"many": "1"}}))

    for number in range(520):
        make(f"many-{number}")
    with client() as cluster, Watcher(cluster) as watcher, Watcher(cluster) as late:
        assert [len(page["items"]) for page in cluster.pages(CONFIG_MAP, labels="many")] == [500, 20]
        watching, expired = (item.objects(CONFIG_MAP, labels="many") for item in (watcher, late))
        watcher.wait(0.2)
        make("before")
        lab.fault("api")
        time.sleep(1)
        until("the API server", lambda: make("after") or True)
        assert watcher.until(lambda: len(list(watching)) == 522, 60)
        assert late.until(lambda: len(list(expired)) == 522, 60)


def test_a_wait_outlives_an_api_server_restart(lab, fault):
    lab.kubectl("taint", "node", "gpu-1", "hold=on:NoExecute")
    # A run that starts sooner finds all well, and has nothing to wait for.
    until("the GPUs to go", lambda: lab.get("node", "gpu-1")["status"]["allocatable"].get("amd.com/gpu") != "2", 20)
    process = lab.start("site.yml", "--skip-tags", "ddp_probe")
    assert any("wait for its scan" in line for line in process.stdout)
    time.sleep(0.5)
    fault("api")
    until("the API server", lambda: lab.kubectl("taint", "node", "gpu-1", "hold-"))
    lab.finish(process).passed()
    assert lab.get("node", "gpu-1")["status"]["allocatable"]["amd.com/gpu"] == "2"


def test_every_object_that_we_build_passes_the_real_crds_strictly(lab, shared):
    def accepted(item):
        return until(f"{item['kind']} to pass", lambda: lab.kubectl(*STRICT, input=json.dumps(item)), seconds=10)

    crds.OLD_DEVICE_CONFIG.install(lab.api)
    assert all(map(accepted, everything.amd_objects("v1.3.0")))
    for crd in (
        crds.DEVICE_CONFIG,
        crds.OPENSHIFT_RULE,
        crds.NFD_INSTANCE,
        crds.CLUSTER_POLICY,
        crds.IP_POOL,
        crds.SERVICE_MONITOR,
        crds.PROMETHEUS_RULE,
        crds.VM_SERVICE_SCRAPE,
        *crds.NETWORK,
    ):
        crd.install(lab.api)
    assert accepted({"apiVersion": "v1", "kind": "List", "items": list(everything.objects())})
    with pytest.raises(LabError, match=r"field not declared in schema|unknown field"):
        lab.kubectl(*STRICT, input=json.dumps(crds.CLUSTER_POLICY.new("typo", spec={"drivr": {}})))
