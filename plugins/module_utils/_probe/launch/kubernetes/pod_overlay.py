"""What a probe pod is given, beside the agent: by its node's GPUs and fabric, or by a user's job."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...._base.task import Json


@dataclass
class PodOverlay:
    image: str = ""
    # Whether the image's entry point only sets things up and then runs its arguments. That is known only of our pins.
    pinned: bool = False
    limits: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # Shell that runs before the agent.
    setup: str = ""
    locks_memory: bool = False
    annotations: dict[str, str] = field(default_factory=dict)
    # From folders of the node to their places in the container.
    host_folders: dict[str, str] = field(default_factory=dict)
    sidecars: list[Json] = field(default_factory=list)
    volumes: list[Json] = field(default_factory=list)
    # From the name of each claim to its ResourceClaimTemplate.
    claims: dict[str, str] = field(default_factory=dict)
    # More for the container and for the pod's spec. Their lists come before ours.
    container: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
