"""Ansible's host patterns, worked out from a play's variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader


def hosts_matching(pattern: object, variables: Mapping[str, Any], limit: str | None = None) -> list[str]:
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, members in variables["groups"].items():
        inventory.add_group(group)
        for host in members:
            inventory.add_host(host, group=group)
    inventory.subset(limit)
    return [host.name for host in inventory.get_hosts(pattern)]


def hosts_within_limit(pattern: object, variables: Mapping[str, Any]) -> list[str]:
    return hosts_matching(pattern, variables, variables.get("ansible_limit"))
