"""The inventory's hosts, and how Ansible itself would reach each over SSH."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ansible import constants, context
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._base.task import Error, Json
from ..module_utils._base.text import did_you_mean


def ssh_hosts(names: list[str], task_vars: Json) -> Json:
    """`names` are hosts or groups. Without any, it is every host that is reached over SSH."""
    groups, hostvars = task_vars["groups"], task_vars["hostvars"]
    for name in set(names) - {*groups, *groups["all"]}:
        raise Error(f"The inventory has no host or group {name}.{did_you_mean(name, [*groups, *groups['all']])}")
    chosen = [host for name in names for host in groups.get(name, [name])]
    remote = (
        host
        for host in groups["all"]
        if hostvars[host].get("ansible_connection", "local" if host == "localhost" else "ssh") != "local"
    )
    hosts = {str(host): _host(str(host), hostvars[host]) for host in chosen or remote}
    if not hosts:
        raise Error("The ssh launcher needs an inventory with the GPU hosts. Give one with -i.")
    return hosts


def _host(name: str, variables: Mapping[str, Any]) -> Json:
    def setting(*names: str, flag: str = "", default: Any = "") -> str:
        """A host's variable, or else the command line's option."""
        values = (*(variables.get(f"ansible_{item}") for item in names), context.CLIARGS.get(flag), default)
        return next((str(value) for value in values if value not in (None, "")), "")

    address = setting("ssh_host", "host", default=name)
    options = {
        "-l": setting("ssh_user", "user", flag="remote_user", default=constants.DEFAULT_REMOTE_USER),
        "-p": setting("ssh_port", "port", default=constants.DEFAULT_REMOTE_PORT),
        "-i": os.path.expanduser(setting("ssh_private_key_file", "private_key_file", flag="private_key_file")),
    }
    checking = boolean(setting("ssh_host_key_checking", "host_key_checking", default=constants.HOST_KEY_CHECKING))
    extra = " ".join(setting(item, flag=item) for item in ("ssh_args", "ssh_common_args", "ssh_extra_args"))
    ssh = [
        setting("ssh_executable", default="ssh"),
        *shlex.split(extra),
        *(word for flag, value in options.items() if value for word in (flag, value)),
        *("-T", "-oBatchMode=yes", "-oConnectTimeout=30", "-oLogLevel=ERROR"),
        *["-oStrictHostKeyChecking=no"] * (not checking),
        *("--", address),
    ]
    python = variables.get("ddp_probe_python")
    return {"ssh": ssh, "address": str(variables.get("ddp_probe_address", address)), "python": python and str(python)}
