"""What the tests of rollouts share, on either vendor."""

import contextlib
import json
import os
import signal
import threading

from lab.layout import hardware
from lab.shell import until

# A lab node is usable in a second, and one that has lost its GPUs need not be given a minute.
QUICK = {"gpuready_timeout": 12}


def nodes(lab):
    return {node["metadata"]["name"]: node for node in lab.get("nodes")["items"]}


def labelled(lab, label):
    return [node["metadata"]["labels"].get(label) for node in nodes(lab).values()]


def cordoned(lab):
    return [name for name, node in nodes(lab).items() if node["spec"].get("unschedulable")]


def result(lab):
    return json.loads((lab.reports / "gpu_rollout.json").read_text())


def states(lab):
    return [node["state"] for node in result(lab)["nodes"].values()]


def read_until(process, phrase):
    lines, timer = [], threading.Timer(120, process.terminate)
    timer.start()
    try:
        for line in process.stdout:
            lines.append(line)
            if phrase in line:
                return
    finally:
        timer.cancel()
    raise AssertionError(f"No line had {phrase!r}:\n{''.join(lines)}")


def kill(lab, process):
    """Ansible's worker too, so that nothing tidies up. The lease would only make the next run wait ten seconds."""
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        for pid in (*children.read().split(), process.pid):
            os.kill(int(pid), signal.SIGKILL)
    lab.finish(process)
    lab.kubectl("delete", "lease", "-n", "kube-system", "gpuready-rollout", "--ignore-not-found")


def start_job(lab, node, resource):
    """It ends by itself, once the file that is returned exists."""
    end = hardware(node) / "end-job"
    container = {
        "name": "main",
        "image": "busybox:1.36",
        "command": ["sh", "-c", f"until [ -e /run/hardware/{end.name} ]; do sleep 0.2; done"],
        "resources": {"limits": {resource: 1}},
        "volumeMounts": [{"name": "hardware", "mountPath": "/run/hardware"}],
    }
    volumes = [{"name": "hardware", "hostPath": {"path": "/run/hardware"}}]
    spec = {"nodeName": node, "restartPolicy": "Never", "containers": [container], "volumes": volumes}
    lab.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train", "labels": {"app": "train"}}, "spec": spec}
    )
    until("the job to run", lambda: phase(lab) == "Running")
    return end


def phase(lab):
    return lab.get("pod", "train")["status"]["phase"]


@contextlib.contextmanager
def rolls_past_a_job(lab, label, resource, old, new):
    """`old` and `new` are a version and the variables that ask for it. gpu-1 is busy, and gpu-3 someone's cordon."""
    end = start_job(lab, "gpu-1", resource)
    lab.kubectl("cordon", "gpu-3")
    lab.converge(**new[1]).failed("default/train", "playbooks/rollout.yml")
    plan = lab.roll("--check", **new[1]).passed()
    assert (
        f"{old[0]} to {new[0]}, on 3 nodes Canary: gpu-2 Wave 1: gpu-3, gpu-1 gpu-1 waits for default/train"
        in plan.text
    )
    assert (cordoned(lab), labelled(lab, label)) == (["gpu-3"], [old[0]] * 3)

    process = lab.start("playbooks/rollout.yml", **new[1])
    # The canary's only partners are busy or someone else's, until the rollout holds one of them itself.
    read_until(process, "gpu-3: passed, and is given back")
    read_until(process, "gpu-1 waits for default/train")
    assert (labelled(lab, label), cordoned(lab)) == ([old[0], new[0], new[0]], ["gpu-1", "gpu-3"])
    lab.converge(**new[1], gpuready_allow_disruption=True).failed("a rollout is under way")
    yield
    end.touch()
    lab.finish(process).passed()
    assert (states(lab), labelled(lab, label), cordoned(lab)) == (["done"] * 3, [new[0]] * 3, ["gpu-3"])
    assert phase(lab) == "Succeeded"
    assert all(node[when]["pair_busbw"] > 0 for node in result(lab)["nodes"].values() for when in ("before", "after"))
    assert (lab.roll(**new[1]).passed().changed, states(lab)) == (0, ["done"] * 3)
    assert lab.converge(**new[1]).passed().changed == 0
    lab.kubectl("uncordon", "gpu-3")
    lab.kubectl("delete", "pod", "train")
    end.unlink()


def stops_at_the_canary(lab, label, good, bad, cause):
    play = lab.roll(**bad[1], **QUICK).failed(f"{bad[0]} failed on gpu-1", cause, "before")
    assert states(lab) == ["rolled-back", "waiting", "waiting"], play.output
    assert (labelled(lab, label), cordoned(lab)) == ([good[0]] * 3, [])
    assert play.text.count("being changed") == 1
    assert lab.converge(**good[1]).passed().changed == 0
    lab.converge(**bad[1]).failed(f"{bad[0]} was stopped by gpu-1", "gpuready_allow_disruption")
