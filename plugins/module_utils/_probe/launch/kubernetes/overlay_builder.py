"""Deciding what each node's pod is given, and making the objects that this refers to."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...._base.data import dig
from ...._base.task import Json
from ...._inventory import distribution
from ...._inventory.cards import NVIDIA
from ...._inventory.claims import SLICES, Claimable
from ...._inventory.nodes import Node
from ...._inventory.occupancy import gpus_in
from ...._inventory.rdma import Network, parse_networks, rdma_resources
from ...._kube.client import ApiError, Client
from ...._kube.kinds import NETWORK_ATTACHMENT, Kind
from ...plan.record import Target
from ...topology import domain_of
from ..settings import Settings
from . import rdma
from .fabrics import fabric_of
from .gpu_requests import GpuRequest, gpu_request
from .images import IMAGES, family_of, groups_of
from .job_template import JobTemplate
from .pod_overlay import PodOverlay

_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False)
_COMPUTE_DOMAIN = Kind("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains")
# These leave runc as the default runtime, and their older releases report no handlers.
_NEED_A_RUNTIME_CLASS = ("k3s", "rke2", "k0s")


class PodOverlayBuilder:
    def __init__(
        self, client: Client, settings: Settings, namespace: str, nodes: Mapping[str, Node], job: JobTemplate | None
    ) -> None:
        self._client, self._settings, self._namespace = client, settings, namespace
        self._nodes, self._job = nodes, job
        self._on_gpus = settings.policy.backend == "nccl"
        self._image = settings.kubernetes.image or (job.overlay.image if job else None)
        self._groups = (
            {name: family_of(node) for name, node in nodes.items()} if self._image else groups_of(list(nodes.values()))
        )
        # The nodes whose device plugin has refused more than one share.
        self.one_share_only: set[str] = set()
        self._templates: dict[str, str] = {}

    def _gpus(self, node: Node) -> GpuRequest:
        usual = gpu_request(node, node.name in self.one_share_only)
        if not self._job or not self._on_gpus:
            return usual
        if asked := gpus_in(self._job.overlay.limits):
            devices = min(sum(asked.values()), usual.devices or sum(asked.values()))
            return GpuRequest(asked, devices, usual.whole and devices >= usual.devices)
        # The job's claims may be for any number of the node's GPUs.
        return GpuRequest({}, 0, whole=False) if node.claimable and self._has_claims else usual

    @property
    def _has_claims(self) -> bool:
        return bool(self._job and (self._job.overlay.claims or self._job.claim_specs))

    def with_pod_details(self, target: Target) -> Target:
        """With what follows from the pod that it will get."""
        node = self._nodes[target.name]
        gpus, fabric = self._gpus(node), fabric_of(node)
        # A job that does not use the fabric is a finding. That our own pod cannot is not.
        own_fabric = None if self._job else fabric
        return replace(
            target,
            group=self._groups[node.name],
            gpus=gpus.devices,
            some_gpus_only=self._on_gpus and not (gpus.whole and node.known),
            offers_rdma=bool(fabric or rdma_resources(node)),
            fabric=own_fabric.name if own_fabric else "",
            fabric_advice=own_fabric.advice if own_fabric else "",
        )

    def lacks_for_the_job(self, node: Node) -> str | None:
        if not self._job or not node.known:
            return None
        labels = [
            f"the label {key}={value}"
            for key, value in self._job.node_selector.items()
            if node.labels.get(key) != value
        ]
        # A resource that has fallen to 0 is a fault, and no reason to leave the node out.
        resources = [
            name
            for name in self._job.overlay.limits
            if "/" in name and name not in node.capacity and not node.claimable
        ]
        return next(iter([*labels, *resources]), None)

    def image(self, node: str) -> str:
        return self._image or self._settings.kubernetes.images.at(IMAGES[self._groups[node]])

    def overlays(self, names: Sequence[str], owner: Json) -> dict[str, PodOverlay]:
        """`owner` is the run's ConfigMap, with which the objects go that are made here."""
        overlays = {name: self._overlay(self._nodes[name], owner) for name in names}
        joined = [name for name in names if domain_of(self._nodes[name].labels)]
        if self._on_gpus and not self._job and len(joined) > 1 and (channel := self._imex_channel(len(joined), owner)):
            for name in joined:
                overlays[name].claims["imex-channel"] = channel
        return overlays

    def _overlay(self, node: Node, owner: Json) -> PodOverlay:
        overlay, gpus = copy.deepcopy(self._job.overlay) if self._job else PodOverlay(), self._gpus(node)
        overlay.image, overlay.pinned = self.image(node.name), not self._image
        if self._on_gpus:
            overlay.limits.update({name: str(count) for name, count in gpus.resources.items()})
            if node.claimable and not gpus.resources and not self._has_claims:
                overlay.claims["gpus"] = self._template(self._claim_for(node.claimable), owner)
        if self._job:
            overlay.claims.update({name: self._template(spec, owner) for name, spec in self._job.claim_specs.items()})
            overlay.setup = fabric.setup if (fabric := fabric_of(node)) else ""
            return overlay
        wants_networks = bool(self._settings.kubernetes.rdma_resources or (self._on_gpus and rdma_resources(node)))
        rdma.equip(
            overlay, node, gpus.devices, self._networks if wants_networks else [], self._namespace, self._settings
        )
        if self._on_gpus and node.has(NVIDIA) and not node.claimable and self._needs_runtime_class(node):
            overlay.spec["runtimeClassName"] = "nvidia"
        return overlay

    @cached_property
    def _networks(self) -> list[Network]:
        return parse_networks(self._client.items_if_allowed(NETWORK_ATTACHMENT, metadata_only=True))

    @cached_property
    def _nvidia_handler(self) -> str | None:
        classes = self._client.items_if_allowed(_RUNTIME_CLASS)
        return next((item["handler"] for item in classes if item["metadata"]["name"] == "nvidia"), None)

    def _needs_runtime_class(self, node: Node) -> bool:
        """k3s makes the class whether a node has the runtime or not."""
        if node.runtimes:
            return self._nvidia_handler in node.runtimes
        return distribution.detect([node]) in _NEED_A_RUNTIME_CLASS and bool(self._nvidia_handler)

    @cached_property
    def _claims_api(self) -> str:
        return (self._client.first_served(*SLICES) or SLICES[0]).api_version

    def _claim_for(self, gpus: Claimable) -> Json:
        request = {"deviceClassName": gpus.device_class, "count": 1 if gpus.partitioned else gpus.devices}
        return {
            "devices": {
                "requests": [
                    {"name": "gpus", **(request if self._claims_api.endswith("v1beta1") else {"exactly": request})}
                ]
            }
        }

    def _owned(self, kind: Kind, suffix: str, owner: Json, spec: Json) -> Json:
        identity = owner["metadata"]
        link = {"apiVersion": "v1", "kind": "ConfigMap", "name": identity["name"], "uid": identity["uid"]}
        metadata = {"labels": dig(identity, "labels"), "ownerReferences": [link]}
        item = kind.new(f"{identity['name']}-{suffix}", self._namespace, metadata=metadata, spec=spec)
        return self._client.request("POST", kind.path(self._namespace), body=item)

    def _template(self, spec: Json, owner: Json) -> str:
        if str(spec) not in self._templates:
            kind = Kind(self._claims_api, "ResourceClaimTemplate", "resourceclaimtemplates")
            self._templates[str(spec)] = self._owned(kind, f"claim-{len(self._templates)}", owner, {"spec": spec})[
                "metadata"
            ]["name"]
        return self._templates[str(spec)]

    def _imex_channel(self, count: int, owner: Json) -> str | None:
        """NVIDIA's DRA driver makes the template.

        Without it, the report says that NVLink between nodes was not tested.
        """
        name = f"{owner['metadata']['name']}-imex"
        if self._client.serves(_COMPUTE_DOMAIN):
            with contextlib.suppress(ApiError):
                self._owned(
                    _COMPUTE_DOMAIN,
                    "imex",
                    owner,
                    {"numNodes": count, "channel": {"resourceClaimTemplate": {"name": name}}},
                )
                return name
        return None
