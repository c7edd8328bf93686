"""Copies of a lab's nodes, as objects on the real API server. No kubelet is behind them."""

from concurrent.futures import ThreadPoolExecutor

from lab import crds

LABEL = {"lab/bulk": "true"}
PLAIN = {"metadata": {"namespace": "default"}, "spec": {"containers": [{"name": "main", "image": "busybox:1.36"}]}}


def _copier(lab, original, kernel_options, cordoned):
    node = lab.get("node", original)
    feature = lab.get("nodefeatures", "-A", f"--field-selector=metadata.name={original}")["items"][0]
    # Real NFD publishes the kernel's whole configuration, and the API server lists each key again in managedFields.
    options = {f"SOME_KERNEL_OPTION_{number:05}": "m" for number in range(kernel_options)}
    feature["spec"]["features"]["attributes"] = {"kernel.config": {"elements": options}}
    operands = [
        pod
        for pod in lab.get("pods", "-A", f"--field-selector=spec.nodeName={original}")["items"]
        if pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
    ]

    def copy(name):
        labels = {**node["metadata"]["labels"], **LABEL, "kubernetes.io/hostname": name}
        lab.api.request(
            "POST",
            "/api/v1/nodes",
            {
                "metadata": {"name": name, "labels": labels},
                "spec": {"unschedulable": cordoned},
                "status": node["status"],
            },
        )
        scan = crds.NODE_FEATURE.new(
            name, {"labels": {"nfd.node.kubernetes.io/node-name": name, **LABEL}}, spec=feature["spec"]
        )
        lab.api.request("POST", crds.NODE_FEATURE.at("", feature["metadata"]["namespace"]).rstrip("/"), scan)
        for index, pod in enumerate([*operands, *[PLAIN] * (10 - len(operands))]):
            metadata = {
                "name": f"{name}-{index}",
                "labels": {**pod["metadata"].get("labels", {}), **LABEL},
                "ownerReferences": pod["metadata"].get("ownerReferences"),
            }
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
            spec = {**pod["spec"], "nodeName": name, "affinity": None}
            lab.api.request("POST", path, {"metadata": metadata, "spec": spec})
            if "status" in pod:
                status = {key: pod["status"][key] for key in ("phase", "conditions", "containerStatuses", "podIP")}
                lab.api.merge(f"{path}/{metadata['name']}/status", {"status": status})

    return copy


def add_nodes(lab, originals, numbers, kernel_options=0, cordoned=False):
    """Each copy has what NFD knows of its original, and ten pods. Their names sort after those of the real pods."""
    copiers = [_copier(lab, original, kernel_options, cordoned) for original in originals]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: copiers[number % len(copiers)](f"z-{number}"), numbers))
