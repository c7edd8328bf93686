"""What every platform must do with default variables."""

from lab.shell import until

OURS = ("-A", "-l", "gpuready.cluster/owner")


def bring_up(lab, groups, **variables):
    play = lab.play("site.yml", **variables).passed()
    assert (play.report["verdict"], {group["name"]: group["nodes"] for group in play.report["groups"]}) == (
        "pass",
        groups,
    )
    assert lab.converge(**variables).passed().changed == 0
    return {name: item["owner"] for name, item in lab.module("cluster_info")["components"].items()}


def uninstall_spares_theirs(lab, namespace, rule):
    """`namespace` is one of ours, and `rule` the start of a NodeFeatureRule."""
    theirs = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "namespace": namespace}}
    lab.apply(
        theirs, {**rule, "kind": "NodeFeatureRule", "spec": {"rules": [{"name": "theirs", "labels": {"a": "b"}}]}}
    )
    before = lab.written()
    assert lab.play("playbooks/uninstall.yml", "--check").passed().changed == 1
    assert lab.written() == before
    play = lab.play("playbooks/uninstall.yml").passed()
    assert f"Namespace {namespace} stays" in play.text
    assert "nfd stays, since someone else's NodeFeatureRule" in play.text
    assert list(lab.module("cluster_info")["components"]) == ["nfd"]
    assert lab.names("nodefeaturerules", "-A") == ["theirs"]

    lab.kubectl("delete", "nodefeaturerules", "-A", "--all")
    assert "Removed Namespace" in lab.play("playbooks/uninstall.yml").passed().text
    assert (lab.names("namespaces", *OURS), lab.releases()) == ([namespace], {})
    assert lab.names("configmaps", "-n", namespace) == ["kube-root-ca.crt", "theirs"]
    until("the workloads to go", lambda: not lab.names("deployments,daemonsets,pods", "-A"))
    assert lab.play("playbooks/uninstall.yml").passed().changed == 0
