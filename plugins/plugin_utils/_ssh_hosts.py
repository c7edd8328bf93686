"""The inventory's hosts, and how Ansible itself would reach each over SSH."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.plugins.loader import connection_loader

from ..module_utils._base.task import Error, Params
from ..module_utils._base.text import did_you_mean, listing
from ..module_utils._probe.launch.settings import SshHost
from ._inventory import hosts_within_limit


def ssh_hosts(names: list[str], task_vars: Params) -> dict[str, SshHost]:
    """`names` are hosts or groups. Without any, it is every host that is reached over SSH. `--limit` narrows either."""
    groups, hostvars = task_vars["groups"], task_vars["hostvars"]
    known = {*groups, *groups["all"]}
    if unknown := [name for name in names if name not in known]:
        raise Error(f"The inventory has no host or group {listing(unknown)}.{did_you_mean(unknown[0], known)}")
    if names:
        chosen = [host for name in names for host in groups.get(name, [name])]
    else:
        chosen = [
            host
            for host in groups["all"]
            if hostvars[host].get("ansible_connection", "local" if host == "localhost" else "ssh") != "local"
        ]
    if not chosen:
        raise Error(
            f"{listing(names)} holds no host."
            if names
            else "The ssh launcher needs an inventory with the GPU hosts. Give one with -i."
        )
    allowed = set(hosts_within_limit("all", task_vars))
    if allowed.isdisjoint(chosen):
        raise Error(f"--limit {task_vars['ansible_limit']} leaves none of {listing(chosen)} to probe.")
    connection_loader.get("ssh", class_only=True)  # This makes its options known.
    return {str(host): _host(str(host), hostvars[host]) for host in chosen if host in allowed}


def _host(name: str, variables: Mapping[str, Any]) -> SshHost:
    def setting(option: str) -> Any:
        """As Ansible reads it: from the host's variables, the command line, the environment or ansible.cfg."""
        return constants.config.get_config_value(
            option, plugin_type="connection", plugin_name="ssh", variables=variables
        )

    address = str(variables.get("ansible_ssh_host") or variables.get("ansible_host") or name)
    # The first value of an option counts. A master that persisted would keep the agent's pipes open.
    ssh = [str(setting("ssh_executable")), "-T", "-oBatchMode=yes", "-oControlMaster=no"]
    for option in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        ssh += shlex.split(setting(option) or "")
    for flag, option in (("-l", "remote_user"), ("-p", "port"), ("-i", "private_key_file")):
        if value := setting(option):
            ssh += [flag, os.path.expanduser(str(value))]
    if not setting("host_key_checking"):
        ssh.append("-oStrictHostKeyChecking=no")
    python = variables.get("ddp_probe_python")
    return {
        "ssh": [*ssh, "-oConnectTimeout=30", "-oLogLevel=ERROR", "--", address],
        "address": str(variables.get("ddp_probe_address", address)),
        "python": str(python) if python else None,
    }
