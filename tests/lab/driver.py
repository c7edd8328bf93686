"""The lab from Python, for the tests and the benchmarks."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from . import keeper, preload
from .api import Api
from .layout import CHART_REPOSITORY, LAB, ROOT, environment
from .shell import run

ANSIBLE_PLAYBOOK = ("ansible-playbook",)


@dataclass
class Play:
    status: int
    output: str
    seconds: float
    reports: Path

    @property
    def text(self):
        """The output on one line, since Ansible wraps its warnings."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        return sum(map(int, re.findall(r" changed=(\d+)", self.output)))

    @property
    def report(self):
        return json.loads((self.reports / "ddp_probe.json").read_text())

    @property
    def found(self):
        return sorted((item["scope"], item["nodes"], item["cause"]) for item in self.report["findings"])

    @property
    def unhealthy(self):
        return {name: node["state"] for name, node in self.report["nodes"].items() if node["state"] != "healthy"}

    def passed(self):
        assert self.status == 0, self.output
        return self

    def failed(self, *phrases):
        assert self.status != 0, self.output
        assert all(phrase in self.text for phrase in phrases), self.output
        return self


def playbook_environment(env=None):
    return {**(env or environment()), "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml", "PYTHONWARNINGS": "ignore"}


class Ansible:
    """Runs playbooks from the root of the clone, as a user would."""

    def __init__(self, folder, env=None):
        self.folder, self.reports = Path(folder), Path(folder) / "reports"
        self.env = playbook_environment(env)
        self.ansible_playbook = ANSIBLE_PLAYBOOK

    def start(self, playbook, *arguments, env=None, program=ANSIBLE_PLAYBOOK, **variables):
        variables = json.dumps({"gpuready_report_dir": str(self.reports), **variables})
        argv = [*program, str(playbook), "-e", variables, *arguments]
        merged = {key: value for key, value in {**self.env, **(env or {})}.items() if value is not None}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(argv, cwd=ROOT, env=merged, text=True, **streams)
        process.started = time.monotonic()
        return process

    def finish(self, process):
        with process:
            try:
                output = process.communicate(timeout=400)[0]
            finally:
                process.kill()
        return Play(process.returncode, output, time.monotonic() - process.started, self.reports)

    def play(self, playbook, *arguments, env=None, **variables):
        # The fork server's imports have read the usual environment.
        program = ANSIBLE_PLAYBOOK if env else self.ansible_playbook
        return self.finish(self.start(playbook, *arguments, env=env, program=program, **variables))

    def converge(self, *arguments, **variables):
        return self.play("site.yml", "--skip-tags", "ddp_probe", *arguments, **variables)

    def probe(self, *arguments, **variables):
        return self.play("playbooks/probe.yml", *arguments, **variables)

    def roll(self, *arguments, **variables):
        return self.play("playbooks/rollout.yml", *arguments, **variables)

    def tasks(self, tasks, *arguments, **variables):
        path = self.folder / "tasks.yml"
        path.write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
        return self.play(path, *arguments, **variables)

    def module(self, name, options=None, *arguments, keywords=None, **variables):
        """Run one module, and return its result."""
        saved = self.folder / "result.json"
        call = {f"gpuready.cluster.{name}": options or {}, "register": "it", "ignore_errors": True, **(keywords or {})}
        save = {"copy": {"content": "{{ it | to_json }}", "dest": str(saved)}, "check_mode": False, "no_log": True}
        output = self.tasks([call, save], *arguments, **variables).passed().output
        return {**json.loads(saved.read_text()), "output": output}


class Lab(Ansible):
    def __init__(self, folder):
        super().__init__(folder)
        self.api = Api()

    def use_fork_servers(self):
        """They must be running: see `preload.servers`."""
        preload.offer_torch()
        self.ansible_playbook = preload.ansible_playbook()

    def fault(self, *words):
        run(LAB, "fault", *words)

    def kubectl(self, *words, **options):
        return run("kubectl", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def names(self, *words):
        return sorted(item["metadata"]["name"] for item in self.get(*words)["items"])

    def apply(self, *items):
        self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(items))

    def helm_install(self, release, chart, namespace, *words):
        place = ["--namespace", namespace, "--create-namespace", "--repo", CHART_REPOSITORY]
        run("helm", "install", release, chart, *place, *words)

    def releases(self):
        return {item["name"]: item for item in json.loads(run("helm", "list", "-A", "-o", "json"))}

    def written(self, kinds="namespaces,crds,secrets,configmaps,deployments,daemonsets,clusterroles", *where):
        """Each object of these kinds, with what changes when it is written."""
        return {
            (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): (
                item["metadata"]["uid"],
                item["metadata"].get("generation") or item["metadata"]["resourceVersion"],
            )
            for item in self.get(kinds, *(where or ["-A"]))["items"]
        }

    @contextlib.contextmanager
    def gpu_pod(self, node, resource="amd.com/gpu"):
        container = {"name": "main", "image": "busybox:1.36", "resources": {"limits": {resource: 1}}}
        spec = {"nodeName": node, "containers": [container], "tolerations": [{"operator": "Exists"}]}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"train-{node}"}, "spec": spec})
        try:
            yield f"default/train-{node}"
        finally:
            self.kubectl("delete", "pod", f"train-{node}", "--force")


@contextlib.contextmanager
def running_lab(*options):
    """Start a lab, and put this thread in its network."""
    run(LAB, "up", "--owner", os.getpid(), *options)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="gpuready-test-") as folder,
            open("/proc/thread-self/ns/net") as home,
            open(keeper.enter()[1].removeprefix("--net=")) as hub,
        ):
            os.setns(hub)
            try:
                yield Lab(folder)
            finally:
                os.setns(home)
    finally:
        run(LAB, "down")
