"""AMD and NVIDIA nodes in one cluster, with EFA adapters."""

from integration.platforms import bring_up, uninstall_spares_theirs

LAB = "--gpus mixed --adapters efa"


def test_an_nfd_whose_labels_nvidia_cannot_use_is_named(lab):
    fields = "worker.config.sources.pci.deviceLabelFields={vendor,device}"
    lab.helm_install("theirs", "node-feature-discovery", "platform", "--set", fields)
    lab.converge("--tags", "nfd,nvidia_gpu").failed("would not see gpu-3, gpu-4", "deviceLabelFields")
    assert list(lab.releases()) == ["theirs"]
    lab.kubectl("delete", "namespace", "platform")


def test_both_vendors_share_one_nfd_and_are_probed_apart(lab, fault):
    for node in ("gpu-3", "gpu-4"):
        fault("driver", node)
    owners = bring_up(lab, {"amd-gfx906": ["gpu-1", "gpu-2"], "nvidia": ["gpu-3", "gpu-4"]})
    assert owners == dict.fromkeys(["nfd", "cert-manager", "kmm", "amd-gpu", "nvidia-gpu", "efa"], "gpuready")
    assert len([name for name in lab.names("deployments", "-A") if name.endswith("master")]) == 1
    # The nodes had no driver, so the operator brings one, and goes on doing so now that it is loaded.
    assert lab.get("clusterpolicy", "cluster-policy")["spec"]["driver"]["enabled"]
    assert lab.get("node", "gpu-3")["status"]["allocatable"]["vpc.amazonaws.com/efa"] == "2"


def test_uninstall_removes_only_ours(lab):
    rule = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "metadata": {"name": "theirs"}}
    # Most Certificates have an owner, such as the Ingress that asked for them.
    uid = lab.get("service", "kubernetes")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Service", "name": "kubernetes", "uid": uid}
    metadata = {"name": "theirs", "ownerReferences": [owner]}
    lab.apply({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": metadata})
    assert "cert-manager stays" in lab.play("playbooks/uninstall.yml", "--check").passed().text
    lab.kubectl("delete", "certificate", "theirs")
    uninstall_spares_theirs(lab, "kube-amd-gpu", rule)
    assert lab.names("deviceconfigs", "-A") == []
