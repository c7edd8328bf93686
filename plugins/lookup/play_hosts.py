# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: play_hosts
short_description: The hosts for a playbook of this collection, or an error where there are none
description:
  - Gives C(gpuready_hosts), or C(localhost).
  - Ansible skips a play that has no hosts and exits with 0, which would look like a pass. This fails instead.
author:
  - The gpuready.cluster maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Run where the collection's own playbooks would
  hosts: "{{ query('gpuready.cluster.play_hosts') }}"
"""

RETURN = r"""
_list:
  description: The hosts' names.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._base.text import did_you_mean, listing
from ..plugin_utils._inventory import hosts_matching, hosts_within_limit


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **kwargs: object) -> list[str]:
        pattern = self._templar.template(variables.get("gpuready_hosts") or "") or "localhost"
        hosts = hosts_matching(pattern, variables)
        if not hosts:
            advice = did_you_mean(str(pattern), [*variables["groups"], *variables["groups"]["all"]])
            raise AnsibleError(f"gpuready_hosts is {pattern}, which the inventory lacks, so nothing would run.{advice}")
        limit = variables.get("ansible_limit")
        if limit and not hosts_within_limit(pattern, variables):
            raise AnsibleError(
                f"--limit {limit} leaves out {listing(hosts)}, where this playbook runs, so nothing would run. "
                f"Choose the nodes with ddp_probe_nodes. With the ssh launcher, --limit {hosts[0]},{limit} does too."
            )
        return hosts
