"""The kinds that we use, with their paths. Knowing them saves a discovery request for each."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import quote

from .._base.task import Json


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def crd(self) -> str:
        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [*scope, self.plural, *([name] if name else [])]
        return "/".join([group_path(self.api_version), *(quote(part, safe="") for part in parts)])

    def new(self, name: str, namespace: str | None = None, /, metadata: Json | None = None, **body: object) -> Json:
        place = {"namespace": namespace} if self.namespaced and namespace else {}
        identity = {"name": name, **place, **(metadata or {})}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": identity, **body}


def group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def title(item: Json) -> str:
    metadata = item["metadata"]
    return f"{item['kind']} " + "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
CONTROLLER_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", False)
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)

CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates")
ISSUER = Kind("cert-manager.io/v1", "Issuer", "issuers")
CLUSTER_ISSUER = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers", False)
DEVICE_CONFIG = Kind("amd.com/v1alpha1", "DeviceConfig", "deviceconfigs")
KMM_MODULE = Kind("kmm.sigs.x-k8s.io/v1beta1", "Module", "modules")
NODE_FEATURE = Kind("nfd.k8s-sigs.io/v1alpha1", "NodeFeature", "nodefeatures")
NODE_FEATURE_GROUP = Kind("nfd.k8s-sigs.io/v1alpha1", "NodeFeatureGroup", "nodefeaturegroups")
CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy", "clusterpolicies", False)
NIC_POLICY = Kind("mellanox.com/v1alpha1", "NicClusterPolicy", "nicclusterpolicies", False)
HOST_DEVICE_NETWORK = Kind("mellanox.com/v1alpha1", "HostDeviceNetwork", "hostdevicenetworks", False)
MACVLAN_NETWORK = Kind("mellanox.com/v1alpha1", "MacvlanNetwork", "macvlannetworks", False)
IP_POOL = Kind("nv-ipam.nvidia.com/v1alpha1", "IPPool", "ippools")
NETWORK_ATTACHMENT = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions")

ALERTMANAGER = Kind("monitoring.coreos.com/v1", "Alertmanager", "alertmanagers")
POD_MONITOR = Kind("monitoring.coreos.com/v1", "PodMonitor", "podmonitors")
PROMETHEUS = Kind("monitoring.coreos.com/v1", "Prometheus", "prometheuses")
PROMETHEUS_RULE = Kind("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules")
SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors")
SCALED_OBJECT = Kind("keda.sh/v1alpha1", "ScaledObject", "scaledobjects")
VM_AGENT, VM_ALERT, VM_CLUSTER, VM_RULE, VM_SERVICE_SCRAPE, VM_SINGLE = (
    Kind("operator.victoriametrics.com/v1beta1", name, f"{name.lower()}s")
    for name in ("VMAgent", "VMAlert", "VMCluster", "VMRule", "VMServiceScrape", "VMSingle")
)

CATALOG_SOURCE = Kind("operators.coreos.com/v1alpha1", "CatalogSource", "catalogsources")
CSV = Kind("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "clusterserviceversions")
INSTALL_PLAN = Kind("operators.coreos.com/v1alpha1", "InstallPlan", "installplans")
OPERATOR_GROUP = Kind("operators.coreos.com/v1", "OperatorGroup", "operatorgroups")
SUBSCRIPTION = Kind("operators.coreos.com/v1alpha1", "Subscription", "subscriptions")
SCC = Kind("security.openshift.io/v1", "SecurityContextConstraints", "securitycontextconstraints", False)
NFD_INSTANCE = Kind("nfd.openshift.io/v1", "NodeFeatureDiscovery", "nodefeaturediscoveries")
OPENSHIFT_NODE_FEATURE = NODE_FEATURE._replace(api_version="nfd.openshift.io/v1alpha1")

KNOWN = {(kind.api_version, kind.name): kind for kind in list(globals().values()) if isinstance(kind, Kind)}
# OpenShift has rules in namespaces, and up to 4.18 in a group of its own, so the server is asked about these.
NODE_FEATURE_RULE = Kind("nfd.k8s-sigs.io/v1alpha1", "NodeFeatureRule", "nodefeaturerules", False)
OPENSHIFT_NODE_FEATURE_RULE = NODE_FEATURE_RULE._replace(api_version="nfd.openshift.io/v1alpha1", namespaced=True)
