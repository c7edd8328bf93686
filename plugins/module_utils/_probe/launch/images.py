"""The pinned image that suits a node's cards and driver."""

from __future__ import annotations

from collections.abc import Sequence

from ..._inventory.cards import AMD, AMD_BY_ID, NVIDIA
from ..._inventory.nodes import Node

IMAGES = {
    "amd": "docker.io/rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0",
    # ROCm has since dropped these cards.
    "amd-gfx906": "docker.io/rocm/pytorch:rocm6.2.1_ubuntu20.04_py3.9_pytorch_release_2.3.0",
    "nvidia": "nvcr.io/nvidia/pytorch:26.01-py3",
    "nvidia-cuda12": "nvcr.io/nvidia/pytorch:24.03-py3",
    "cpu": "docker.io/pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime",
}


def group_of(node: Node) -> str:
    """Nodes that cannot share an image cannot share an all-reduce."""
    if node.has(AMD):
        old = any(card in AMD_BY_ID and AMD_BY_ID[card].last_release for card in node.cards(AMD))
        return "amd-gfx906" if old else "amd"
    return "nvidia" if node.has(NVIDIA) else "cpu"


def _needs_cuda_12(node: Node) -> bool:
    """CUDA 13 needs driver 580 and a Turing GPU. Blackwell needs newer than the old image, whatever the driver."""

    def number(*labels: str) -> int | None:
        return next(
            (int(text) for label in labels if (text := node.labels.get(f"nvidia.com/{label}", "")).isdigit()), None
        )

    driver = number("cuda.driver-version.major", "cuda.driver.major") or 0
    capability = (number("gpu.compute.major") or 8, number("gpu.compute.minor") or 0)
    return capability < (10, 0) and (driver < 580 or capability < (7, 5))


def image_for(group: str, nodes: Sequence[Node]) -> str:
    return IMAGES["nvidia-cuda12" if group == "nvidia" and any(map(_needs_cuda_12, nodes)) else group]
