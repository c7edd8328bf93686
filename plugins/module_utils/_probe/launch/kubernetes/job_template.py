"""What a user's job has, for a probe that is to run as that job does."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._base.data import compact, dig
from ...._base.task import Error, Json
from ...._base.text import listing
from ...._inventory.claims import SLICES
from ...._inventory.occupancy import main_container, wants_gpus
from ...._kube.client import ApiError, Client
from ...._kube.kinds import POD, Kind
from ...._kube.pods import pods_of_job
from .pod_overlay import PodOverlay

_KINDS = (
    Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"),
    Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs"),
    Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs"),
    Kind("batch.volcano.sh/v1alpha1", "Job", "jobs"),
    Kind("batch/v1", "Job", "jobs"),
    POD,
)
_VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
_OF_THE_POD = (
    "runtimeClassName hostNetwork hostIPC dnsPolicy dnsConfig hostAliases securityContext imagePullSecrets "
    "serviceAccountName"
)
_OF_A_SIDECAR = "name image command args workingDir env envFrom resources securityContext startupProbe"
# The probe numbers its ranks itself.
_OF_A_RANK = re.compile(r"(NODE_|LOCAL_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE|MASTER_(ADDR|PORT)|PET_.*|TORCHELASTIC_.*")
# Annotations that tie a pod to its job, its queue or its own addresses. Any other may be what a fabric needs.
_BOUND = re.compile(
    r"kueue|volcano|scheduling|scheduler|pod-?group|run\.?ai|batch\.kubernetes|jobset|kubeflow|kubectl|argo|flux|istio|linkerd|prometheus|vault|karpenter|autoscaler|networks?-status|projectcalico|ovn\.org|openshift\.io/scc|^kubernetes\.io/"
)
# A webhook put these into the job's pods.
_INJECTED = re.compile(r"istio-.*|linkerd-.*|vault-agent.*|gke-gcsfuse-.*")
_WITHOUT_DATA = ("configMap", "secret", "projected", "downwardAPI", "emptyDir", "image")
_SHAREABLE = ("hostPath", "nfs", "cephfs", "csi")
_DEVICES_AND_SOCKETS = re.compile(r"/(dev|sys|proc|run|var/run)(/.*)?")


class JobTemplate(NamedTuple):
    overlay: PodOverlay
    node_selector: dict[str, str]
    # For each claim that names a ResourceClaim, that claim's spec. Each pod gets a fresh one from it.
    claim_specs: dict[str, Json]
    left_out: list[str]


def find(client: Client, namespace: str, name: str) -> JobTemplate:
    for kind in _KINDS:
        try:
            templates = list(_templates(client.get(kind, name, namespace)))
        except ApiError as error:
            if error.status != 403:
                raise
            continue
        if templates:
            break
    else:
        templates = pods_of_job(client, namespace, name)
    if not templates:
        raise Error(f"ddp_probe_like names {namespace}/{name}, but no Pod or job of that name can be read there.")
    # A launcher has no GPUs, and where no template has any, the workers come last.
    template = next((item for item in templates if wants_gpus(item["spec"])), templates[-1])
    return _Reader(client, namespace, template).read()


def _templates(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and dig(value, "spec", "containers"):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates(item)


def _only(item: Json, keys: str) -> Json:
    return {key: item[key] for key in keys.split() if key in item}


class _Reader:
    def __init__(self, client: Client, namespace: str, template: Json) -> None:
        self._client, self._namespace, self._template = client, namespace, copy.deepcopy(template)
        self._spec, self._main = self._template["spec"], main_container(self._template)
        # Whether each volume that is kept may be written.
        self._writable: dict[str, bool] = {}
        self._left_out: list[str] = []

    def read(self) -> JobTemplate:
        main, spec = self._main, self._spec
        volumes, resources = list(filter(self._keep, spec.get("volumes", []))), main.get("resources", {})
        container = {
            "name": "probe",
            **_only(main, "envFrom securityContext imagePullPolicy"),
            "env": [self._variable(item) for item in main.get("env", []) if not _OF_A_RANK.fullmatch(item["name"])],
            "resources": _only(resources, "requests"),
            "volumeMounts": self._mounts(main),
        }
        annotations = dig(self._template, "metadata", "annotations", default={})
        claims = spec.get("resourceClaims", [])
        overlay = PodOverlay(
            image=main["image"],
            limits={name: str(amount) for name, amount in resources.get("limits", {}).items()},
            # Some annotations end in the name of their container.
            annotations={
                re.sub(rf"(?<=[./]){re.escape(main['name'])}$", "probe", key): value
                for key, value in annotations.items()
                if not _BOUND.search(key)
            },
            sidecars=list(self._sidecars()),
            volumes=volumes,
            claims={
                item["name"]: item["resourceClaimTemplateName"]
                for item in claims
                if item.get("resourceClaimTemplateName")
            },
            container=container,
            spec=_only(spec, _OF_THE_POD),
        )
        named = {
            item["name"]: self._claim_spec(item["resourceClaimName"])
            for item in claims
            if item.get("resourceClaimName")
        }
        return JobTemplate(overlay, spec.get("nodeSelector", {}), named, self._left_out)

    def _variable(self, item: Json) -> Json:
        dig(item, "valueFrom", "resourceFieldRef", default={}).pop("containerName", None)
        return item

    def _claim_spec(self, name: str) -> Json:
        served = self._client.first_served(*SLICES) or SLICES[0]
        claim = self._client.get(Kind(served.api_version, "ResourceClaim", "resourceclaims"), name, self._namespace)
        if not claim:
            raise Error(f"The job's ResourceClaim {self._namespace}/{name} does not exist.")
        return claim["spec"]

    def _keep(self, volume: Json) -> bool:
        name = volume["name"]
        if name.startswith("kube-api-access-"):
            return False
        if any(kind in volume for kind in _WITHOUT_DATA) or len(volume) == 1:
            self._writable[name] = True
        elif any(kind in volume for kind in _SHAREABLE) or self._is_shared_claim(volume):
            self._writable[name] = bool(_DEVICES_AND_SOCKETS.fullmatch(dig(volume, "hostPath", "path", default="")))
            for kind in volume.keys() - {"name", "hostPath"}:
                volume[kind]["readOnly"] = True
        else:
            self._left_out.append(f"volume {name}")
        return name in self._writable

    def _is_shared_claim(self, volume: Json) -> bool:
        """Any other could be attached to one node only, and would be taken from the job."""
        name = dig(volume, "persistentVolumeClaim", "claimName")
        found = (
            self._client.items_if_allowed(_VOLUME_CLAIM, self._namespace, fields=f"metadata.name={name}")
            if name
            else []
        )
        return any(mode.endswith("Many") for item in found for mode in item["spec"]["accessModes"])

    def _mounts(self, container: Json) -> list[Json]:
        kept = [mount for mount in container.get("volumeMounts", []) if mount["name"] in self._writable]
        return [mount if self._writable[mount["name"]] else {**mount, "readOnly": True} for mount in kept]

    def _sidecars(self) -> Iterator[Json]:
        first = self._spec.get("initContainers", [])
        # These may fetch data, or wait for the job's other pods.
        if once := [
            item["name"]
            for item in first
            if item.get("restartPolicy") != "Always" and not _INJECTED.fullmatch(item["name"])
        ]:
            self._left_out.append(f"the init containers {listing(once)}")
        for item in (*first, *self._spec["containers"]):
            if item is not self._main and item["name"] not in once and not _INJECTED.fullmatch(item["name"]):
                if wants_gpus({"containers": [item]}):
                    self._left_out.append(f"container {item['name']}")
                else:
                    yield compact({**_only(item, _OF_A_SIDECAR), "volumeMounts": self._mounts(item)})
