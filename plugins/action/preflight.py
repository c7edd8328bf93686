from __future__ import annotations

from ..module_utils._base.task import Error, Params, Result
from ..module_utils._base.text import did_you_mean, listing, words
from ..module_utils._inventory.cards import parse_vendors
from ..module_utils._site.components import COMPONENTS
from ..modules import preflight
from ..plugin_utils import _names, _roles
from ..plugin_utils._arguments import role_options, validate
from ..plugin_utils._runner import Runner
from ..plugin_utils._tags import Tags


class ActionModule(Runner):
    module = preflight
    _supports_async = False

    def needs_cluster(self, args: Params) -> bool:
        return args.get("acts_on") == "kubernetes"

    def perform(self, args: Params) -> Result:
        # A bad ddp_probe_launcher is also a bad `acts_on`, and the role has the clearer message for it.
        params, __ = validate(preflight, {name: value for name, value in args.items() if name != "acts_on"})
        if params["components"]:
            names = [component.role for component in COMPONENTS]
            params.update(roles=[*names, *params["roles"]], playbook_tags=[*names, *(params["playbook_tags"] or ())])
        for role in params["roles"]:
            if role not in _roles.MODULES:
                raise Error(f"There is no role {role}.{did_you_mean(role, _roles.MODULES)}")
        prefixes = [f"{name}_" for name in ("gpuready", "diagnose", *_roles.MODULES)]
        for warning in _names.check(self.variables.raw, _roles.variables(), prefixes, params["strict"]):
            self.warn(warning)
        if params["playbook_tags"] is not None:
            Tags(self.variables, self._task.tags).require_work(params["playbook_tags"])
        if params["playbook_tags"]:
            self._refuse_shared_reports()
        for role in params["roles"]:
            _roles.checked(role, self.variables, self.find_file)
        if "ddp_probe" in params["roles"] and _roles.is_replay(self.variables):
            if params["roles"] != ["ddp_probe"]:
                _roles.refuse_replay(self.variables)
            args = {name: value for name, value in args.items() if name != "acts_on"}
        named = self.variables.get("gpuready_vendors", [])
        named = words([named] if isinstance(named, str) else named)

        result = super().perform(args) if "acts_on" in args else {"changed": False, "cluster": None}
        if result.get("cluster"):
            self.say(f"  Cluster: {result['cluster']}")
        given = {role: self._given(role) for role in params["roles"]}
        return {**result, "vendors": parse_vendors(named) if named else [], "given": given}

    def _given(self, role: str) -> list[str]:
        options = (name for name in role_options(_roles.MODULES[role]) if name != "wait")
        return [name for name in options if self.variables.get(f"{role}_{name}") not in (None, [], {})]

    def _refuse_shared_reports(self) -> None:
        """Each host runs the whole playbook. That suits hosts that lead to different clusters, and no others."""
        hosts, hostvars = list(self.variables.raw["ansible_play_hosts_all"]), self.variables.raw["hostvars"]
        if len(hosts) > 1 and len({hostvars[host].get("gpuready_report_dir") for host in hosts}) < len(hosts):
            raise Error(
                f"gpuready_hosts names {listing(hosts)}, and each would do the whole run and write the same reports. "
                "Name one host. If they lead to different clusters, give each a gpuready_report_dir of its own."
            )
