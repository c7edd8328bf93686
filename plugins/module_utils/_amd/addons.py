"""AMD's operator, and what it needs installed."""

from __future__ import annotations

from .._install.addons import NAME_LABEL, Addon, Package, objects_of
from .._kube import kinds
from .._nfd.addons import NFD, RULE_KINDS

CERT_MANAGER = Addon(
    name="cert-manager",
    title="cert-manager",
    repository="oci://quay.io/jetstack/charts",
    chart="cert-manager",
    pin="v1.21.1",
    namespace="cert-manager",
    release="cert-manager",
    kinds=(kinds.CERTIFICATE,),
    image=r"cert-manager-controller",
    labels={NAME_LABEL: "cert-manager"},
    needs=(),
    objects=(),
    dependants=objects_of(kinds.CERTIFICATE, kinds.ISSUER, kinds.CLUSTER_ISSUER),
    privileged=False,
    images={"imageRegistry": "quay.io"},
    pull_secrets={"global.imagePullSecrets": "references"},
)
AMD_OPERATOR = Addon(
    name="amd-gpu",
    title="AMD GPU Operator",
    repository="https://rocm.github.io/gpu-operator",
    chart="gpu-operator-charts",
    pin="v1.5.1",
    namespace="kube-amd-gpu",
    release="amd-gpu-operator",
    kinds=(kinds.DEVICE_CONFIG,),
    image=r"rocm/(amd-)?gpu-operator|amd-gpu-operator",
    labels={"app.kubernetes.io/part-of": "amd-gpu", "control-plane": "controller-manager"},
    needs=(NFD,),
    policy=kinds.DEVICE_CONFIG,
    objects=(kinds.DEVICE_CONFIG, kinds.CONFIG_MAP),
    shared_objects=RULE_KINDS,
    dependants=objects_of(kinds.DEVICE_CONFIG),
    optional_values=(
        "global.proxy",
        "global.imagePullSecrets",
        "kmm.watch",
        "remediation.enabled",
        "remediation.installCRDs",
    ),
    # AMD's guide gives the OperatorGroup a target, which its own CSV does not support.
    package=Package("amd-gpu-operator", "certified-operators", "alpha", "openshift-amd-gpu", False, "v1.5.0"),
    images={
        "controllerManager.manager.image.repository": "docker.io/rocm/gpu-operator",
        "kmm.controller.manager.image.repository": "docker.io/rocm/kernel-module-management-operator",
        "kmm.controller.manager.env.relatedImageBuild": "gcr.io/kaniko-project/executor:v1.23.2",
        "kmm.controller.manager.env.relatedImageSign": "docker.io/rocm/kernel-module-management-signimage:{version}",
        "kmm.controller.manager.env.relatedImageWorker": "docker.io/rocm/kernel-module-management-worker:{version}",
        "kmm.webhookServer.webhookServer.image.repository": "docker.io/rocm/kernel-module-management-webhook-server",
    },
    pull_secrets={
        "controllerManager.manager.imagePullSecrets": "first",
        "kmm.controller.manager.imagePullSecrets": "first",
        "kmm.webhookServer.webhookServer.imagePullSecrets": "first",
        **{f"kmm.controller.manager.env.relatedImage{job}PullSecret": "first" for job in ("Build", "Sign", "Worker")},
    },
)
# With Helm it comes inside AMD's chart.
KMM = AMD_OPERATOR._replace(
    name="kmm",
    title="Kernel Module Management",
    kinds=(kinds.KMM_MODULE,),
    needs=(),
    policy=None,
    objects=(),
    shared_objects=(),
    dependants=objects_of(kinds.KMM_MODULE, kinds.DEVICE_CONFIG),
    image=r"kernel-module-management(-rhel\d+)?-operator",
    labels={"app.kubernetes.io/part-of": "kmm"},
    package=Package("kernel-module-management", "redhat-operators", "stable", "openshift-kmm", own_namespace=False),
)
