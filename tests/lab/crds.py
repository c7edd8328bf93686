"""The CRDs of the stand-ins: upstream's real ones where those are at hand, and otherwise ones that take anything."""

from typing import NamedTuple

import yaml

from .layout import UPSTREAM


class Crd(NamedTuple):
    kind: str
    api_version: str
    scope: str = "Namespaced"
    upstream: str = ""
    plural: str = ""

    @property
    def path(self):
        return f"{self._root}/{self._plural}"

    @property
    def _root(self):
        return "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"

    @property
    def _plural(self):
        return self.plural or self.kind.lower().replace("policy", "policie").replace("discovery", "discoverie") + "s"

    def at(self, name, namespace=None):
        return f"{self._root}/{f'namespaces/{namespace}/' if namespace else ''}{self._plural}/{name}"

    def new(self, name, metadata=None, **body):
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {"name": name, **(metadata or {})},
            **body,
        }

    def definition(self):
        real = UPSTREAM / "crds" / self.upstream
        if real.is_file():
            documents = yaml.load_all(
                real.read_text().replace("- =\n", '- "="\n'), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            )
            found = next(item for item in documents if item and item["spec"]["names"]["kind"] == self.kind)
            return {key: value for key, value in found.items() if key != "status"}
        group, version = self.api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
        names = {"kind": self.kind, "listKind": f"{self.kind}List", "plural": self._plural}
        spec = {"group": group, "scope": self.scope, "names": names}
        return DEFINITION.new(f"{self._plural}.{group}", spec={**spec, "versions": [served]})

    def install(self, api):
        definition = self.definition()
        api.apply(DEFINITION.at(definition["metadata"]["name"]), definition)


DEFINITION = Crd("CustomResourceDefinition", "apiextensions.k8s.io/v1", "Cluster")
NODE_FEATURE = Crd("NodeFeature", "nfd.k8s-sigs.io/v1alpha1", upstream="nfd-v0.19.0.yaml")
RULE = NODE_FEATURE._replace(kind="NodeFeatureRule", scope="Cluster")
DEVICE_CONFIG = Crd("DeviceConfig", "amd.com/v1alpha1", upstream="amd-v1.5.1-deviceconfig.yaml")
OLD_DEVICE_CONFIG = DEVICE_CONFIG._replace(upstream="amd-v1.3.0-deviceconfig.yaml")
KMM_MODULE = Crd("Module", "kmm.sigs.x-k8s.io/v1beta1")
CERT_MANAGER = [Crd(kind, "cert-manager.io/v1") for kind in ("Certificate", "Issuer")]
CLUSTER_POLICY = Crd("ClusterPolicy", "nvidia.com/v1", "Cluster", "nvidia-v26.7.0-clusterpolicies.yaml")
NIC_POLICY = Crd("NicClusterPolicy", "mellanox.com/v1alpha1", "Cluster", "network-26.4.1-nicclusterpolicies.yaml")
HOST_DEVICE = NIC_POLICY._replace(kind="HostDeviceNetwork", upstream="network-26.4.1-hostdevicenetworks.yaml")
MACVLAN = NIC_POLICY._replace(kind="MacvlanNetwork", upstream="network-26.4.1-macvlannetworks.yaml")
IP_POOL = Crd("IPPool", "nv-ipam.nvidia.com/v1alpha1", upstream="network-26.4.1-ippools.yaml")
ATTACHMENT = Crd(
    "NetworkAttachmentDefinition",
    "k8s.cni.cncf.io/v1",
    upstream="networkattachmentdefinitions.yaml",
    plural="network-attachment-definitions",
)
NETWORK = [NIC_POLICY, HOST_DEVICE, MACVLAN, ATTACHMENT]

PROMETHEUS = Crd("Prometheus", "monitoring.coreos.com/v1", plural="prometheuses")
SERVICE_MONITOR = Crd("ServiceMonitor", "monitoring.coreos.com/v1", upstream="servicemonitors.yaml")
PROMETHEUS_RULE = Crd("PrometheusRule", "monitoring.coreos.com/v1", upstream="prometheusrules.yaml")
VM_SERVICE_SCRAPE = Crd("VMServiceScrape", "operator.victoriametrics.com/v1beta1", upstream="vmservicescrapes.yaml")

# OpenShift 4.18, where NFD has a group of its own and its rules are in namespaces.
OPENSHIFT_NODE_FEATURE = Crd("NodeFeature", "nfd.openshift.io/v1alpha1")
OPENSHIFT_RULE = Crd("NodeFeatureRule", "nfd.openshift.io/v1alpha1", upstream="openshift-nodefeaturerules.yaml")
NFD_INSTANCE = Crd("NodeFeatureDiscovery", "nfd.openshift.io/v1", upstream="openshift-nodefeaturediscoveries.yaml")
SCC = Crd("SecurityContextConstraints", "security.openshift.io/v1", "Cluster", plural="securitycontextconstraints")
CATALOG, CSV, INSTALL_PLAN, SUBSCRIPTION = (
    Crd(kind, "operators.coreos.com/v1alpha1", upstream=f"olm-{kind.lower()}s.yaml")
    for kind in ("CatalogSource", "ClusterServiceVersion", "InstallPlan", "Subscription")
)
OPERATOR_GROUP = Crd("OperatorGroup", "operators.coreos.com/v1", upstream="olm-operatorgroups.yaml")
