"""What a stand-in sees in one pass."""

from ..layout import hardware

NFD = "/apis/nfd.k8s-sigs.io/v1alpha1"
COLLECTIONS = {
    "nodes": "/api/v1/nodes",
    "pods": "/api/v1/pods",
    "configmaps": "/api/v1/configmaps",
    "daemonsets": "/apis/apps/v1/daemonsets",
    "features": f"{NFD}/nodefeatures",
    "rules": f"{NFD}/nodefeaturerules",
    "deviceconfigs": "/apis/amd.com/v1alpha1/deviceconfigs",
}
# Pods with these labels are nobody's operands; listing them would only take time from the tests.
QUERIES = {"pods": "?labelSelector=!gpuready.cluster/run,!lab/bulk", "nodes": "?labelSelector=!lab/bulk"}


def matches(labels, selector):
    return all(labels.get(key) == value for key, value in selector.items())


def labels_of(item):
    return item["metadata"].get("labels", {})


class Cluster:
    def __init__(self, api):
        self.api = api
        self.items = {name: api.items(path + QUERIES.get(name, "")) for name, path in COLLECTIONS.items()}
        self.nodes = {
            node["metadata"]["name"]: node
            for node in self.items["nodes"]
            if hardware(node["metadata"]["name"]).exists()
        }

    def find(self, collection, namespace, name):
        wanted = {"namespace": namespace, "name": name}
        return next((item for item in self.items[collection] if matches(item["metadata"], wanted)), None)

    def running(self, selector):
        return [
            pod
            for pod in self.items["pods"]
            if matches(labels_of(pod), selector)
            and pod["status"]["phase"] == "Running"
            and "deletionTimestamp" not in pod["metadata"]
        ]

    def label(self, node, labels, prefix):
        """Make `labels` the node's only labels that start with `prefix`."""
        current = {key: value for key, value in labels_of(self.nodes[node]).items() if key.startswith(prefix)}
        if current != labels:
            self.api.merge(f"/api/v1/nodes/{node}", {"metadata": {"labels": {**dict.fromkeys(current), **labels}}})

    def advertise(self, node, resource, count):
        """Do a device plugin's work. As in a kubelet, a resource that was once there stays, at 0."""
        if self.nodes[node]["status"]["allocatable"].get(resource, "0") != str(count):
            amount = {resource: str(count)}
            self.api.merge(f"/api/v1/nodes/{node}/status", {"status": {"capacity": amount, "allocatable": amount}})
