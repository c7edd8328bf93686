"""The collection as users get it: from a tarball or a git URL into a new environment, and through AWX's engine."""

import json
import os
import shutil
import subprocess
import sys

import ansible_runner
import pytest
import yaml

from lab.layout import API, ROOT, STATE
from lab.shell import run
from plugins.plugin_utils import _roles

LAB = "--nodes 1 --cards MI300X"
# Every program starts as it does for a user, and the agent keeps to its pod's limits.
PRELOAD = False


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Only what requirements.txt names, and Ansible. It is made first, since the lab has no route out."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", "ansible-core", "-r", ROOT / "requirements.txt")
    return folder


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The files that git would commit, in a repository of their own."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test"],
    ):
        run("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize(("source", "playbook"), [("tarball", "site"), ("git", "probe")])
def test_the_installed_collection_runs(venv, lab, clone, tmp_path, source, playbook):
    def call(program, *words):
        env = {**lab.env, "ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "installed"), "ANSIBLE_HOME": str(tmp_path)}
        done = subprocess.run(
            [venv / "bin" / program, *words],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    if source == "tarball":
        call("ansible-galaxy", "collection", "build", clone)
    call("ansible-galaxy", "collection", "install", next(tmp_path.glob("*.tar.gz"), f"git+file://{clone}"))
    call("ansible-playbook", f"gpuready.cluster.{playbook}")
    assert json.loads((tmp_path / "reports/ddp_probe.json").read_text())["verdict"] == "pass"


def test_a_missing_program_or_library_is_named(venv, lab):
    bare = {"PATH": str(venv / "bin")}
    lab.converge("--tags", "nfd", env=bare, nfd_version="0.18.3").failed("helm is not on PATH", "https://helm.sh")
    lab.play("playbooks/support.yml", env=bare).failed("pip install openshift-client")
    lab.probe(env=bare, ddp_probe_launcher="slurm").failed("sinfo is not on PATH", "gpuready_hosts")
    shutil.rmtree(next(venv.glob("lib/*/site-packages/kubernetes")))
    lab.converge(env={"PATH": f"{venv}/bin:/usr/bin:/bin"}, ansible_python_interpreter=str(venv / "bin/python")).failed(
        "(kubernetes)", "pip install"
    )


def templates():
    return {
        item["name"].rpartition(" ")[2]: item
        for item in yaml.safe_load((ROOT / "awx/controller.yml").read_text())["controller_templates"]
    }


def test_the_templates_name_real_playbooks_and_variables():
    for template in templates().values():
        text = (ROOT / template["playbook"]).read_text()
        variables = [
            *template.get("extra_vars", {}),
            *(question["variable"] for question in template["survey_spec"]["spec"]),
        ]
        assert all(name in _roles.variables() or f"{{{{ {name} " in text for name in variables)
        # AWX makes each default an extra variable, which would hide the inventory's value.
        assert all(question["required"] for question in template["survey_spec"]["spec"] if "default" in question)
    (workflow,) = yaml.safe_load((ROOT / "awx/controller.yml").read_text())["controller_workflows"]
    nodes = workflow["simplified_workflow_nodes"]
    assert {node["unified_job_template"] for node in nodes} <= {item["name"] for item in templates().values()}
    assert {name for node in nodes for name in node.get("extra_data", ())} <= set(_roles.variables())
    loader = (ROOT / "awx/load.yml").read_text()
    assert all(f"item.{key} " in loader for template in templates().values() for key in template)
    assert all(f"item.1.{key} " in loader for node in nodes for key in node)
    order = [node["identifier"] for node in nodes]
    assert all(
        order.index(after) > order.index(node["identifier"])
        for node in nodes
        for key in ("always_nodes", "failure_nodes")
        for after in node.get(key, ())
    )
    assert {item["organization"] for item in templates().values()} == {workflow["organization"]}


@pytest.mark.parametrize(
    ("name", "answers", "status"),
    [
        ("converge", {}, "successful"),
        ("probe", {"ddp_probe_nodes": "gpu-1, ", "ddp_probe_rules": "`true`\r\nverdict == 'no'\r\n"}, "failed"),
    ],
)
def test_a_template_runs_in_awxs_engine_with_only_its_credential(lab, clone, tmp_path, name, answers, status):
    template, token = templates()[name], lab.api.headers["Authorization"].split()[1]
    credential = {
        "K8S_AUTH_HOST": API,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(STATE / "api.crt"),
    }
    job = ansible_runner.run(
        private_data_dir=str(tmp_path),
        project_dir=str(clone),
        playbook=template["playbook"],
        inventory=str(STATE / "inventory.yml"),
        skip_tags=template.get("skip_tags"),
        extravars=answers,
        envvars={"PATH": lab.env["PATH"], "KUBECONFIG": "", **credential},
        verbosity=3,
        quiet=True,
    )
    events = list(job.events)
    with job.stdout as output:
        assert job.status == status, output.read()
    assert token not in json.dumps(events)
    if status == "failed":
        artifact = next(event for event in events if event["event"] == "playbook_on_stats")["event_data"][
            "artifact_data"
        ]["ddp_probe"]
        assert (artifact["verdict"], artifact["nodes"]["gpu-1"]["state"]) == ("fail", "healthy")
        assert any("Round 1" in event.get("stdout", "") for event in events)
