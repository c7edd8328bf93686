"""The pinned image that suits a node's cards and driver."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...._base.data import grouped
from ...._inventory.cards import AMD, AMD_BY_ID, NVIDIA, Generation, nvidia_generation
from ...._inventory.nodes import Node
from ...._inventory.rdma import EFA

IMAGES = {
    "amd": "docker.io/rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0",
    # ROCm has since dropped these cards.
    "amd-gfx906": "docker.io/rocm/pytorch:rocm6.2.1_ubuntu20.04_py3.9_pytorch_release_2.3.0",
    "nvidia": "nvcr.io/nvidia/pytorch:26.01-py3",
    "nvidia-cuda12.8": "nvcr.io/nvidia/pytorch:25.03-py3",
    # NVIDIA's images lack NCCL's plugin for EFA. This one's entry point makes its CUDA work on older drivers.
    "nvidia-efa": "public.ecr.aws/deep-learning-containers/pytorch:2.12-cu130-amzn2023",
    "nvidia-cuda12": "nvcr.io/nvidia/pytorch:24.03-py3",
    "cpu": "docker.io/pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime",
}


_OLDEST_FIRST = ("nvidia-cuda12", "nvidia-cuda12.8", "nvidia-efa", "nvidia")


def family_of(node: Node) -> str:
    """Nodes of different families cannot share an all-reduce, whatever the image."""
    if node.has(AMD):
        old = any(card in AMD_BY_ID and AMD_BY_ID[card].last_release for card in node.cards(AMD))
        return "amd-gfx906" if old else "amd"
    return "nvidia" if node.has(NVIDIA) else "cpu"


def _number(node: Node, *labels: str) -> int | None:
    return next((int(text) for label in labels if (text := node.labels.get(f"nvidia.com/{label}", "")).isdigit()), None)


def _generation(node: Node) -> Generation:
    """By the PCI ID, or without NFD by the labels of GPU Feature Discovery or of GKE."""
    if node.cards(NVIDIA):
        return nvidia_generation(node.cards(NVIDIA)[0])
    capability = (_number(node, "gpu.compute.major") or 8, _number(node, "gpu.compute.minor") or 0)
    model = node.labels.get("cloud.google.com/gke-accelerator", "")
    if capability == (10, 3) or "b300" in model:
        return Generation.BLACKWELL_ULTRA
    if capability >= (10, 0) or re.search("b200|rtx-pro", model):
        return Generation.BLACKWELL
    return (
        Generation.BEFORE_TURING
        if capability < (7, 5) or re.search("-(v100|p100|p4)$", model)
        else Generation.BEFORE_BLACKWELL
    )


def _nvidia_image(node: Node) -> str:
    """CUDA 13 needs driver 580 and a Turing GPU. Blackwell needs CUDA 12.8, and its second kind CUDA 13."""
    generation, driver = _generation(node), _number(node, "cuda.driver-version.major", "cuda.driver.major") or 0
    if generation is Generation.BEFORE_TURING:
        return "nvidia-cuda12"
    if node.allocatable.get(EFA):
        return "nvidia-efa"
    if driver >= 580 or generation is Generation.BLACKWELL_ULTRA:
        return "nvidia"
    return "nvidia-cuda12.8" if generation is Generation.BLACKWELL else "nvidia-cuda12"


def groups_of(nodes: Sequence[Node]) -> dict[str, str]:
    """For each node, the key of its image. Like cards share one, also while their drivers differ, as in an upgrade."""
    groups = {node.name: family_of(node) for node in nodes}
    nvidia = (node for node in nodes if groups[node.name] == "nvidia")
    for alike in grouped(
        nvidia, lambda node: (_generation(node), *node.cards(NVIDIA)[:1], bool(node.allocatable.get(EFA)))
    ):
        oldest = min(map(_nvidia_image, alike), key=_OLDEST_FIRST.index)
        groups.update({node.name: oldest for node in alike})
    return groups
