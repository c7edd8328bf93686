from __future__ import annotations

from pathlib import Path

from ..module_utils._base.task import Params, Result
from ..module_utils._rollout.settings import parse
from ..module_utils._rollout.site import ROLES
from ..modules import gpu_rollout
from ..plugin_utils import _files, _roles, _rollout_report
from ..plugin_utils._arguments import validate
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = gpu_rollout
    _supports_async = False

    def perform(self, args: Params) -> Result:
        params, __ = validate(gpu_rollout, args)
        parse(params)
        args = {
            **args,
            "roles": _roles.settings_of(ROLES, self.variables, self.find_file),
            "probe_settings": _roles.probe_for_another_role(self.variables, self.find_file),
        }
        folder = Path(params["report_dir"])
        if not self._task.check_mode:
            _files.retire(folder, "gpu_rollout", ["json"])
        result = super().perform(args)
        # One entry for each of thousands of nodes would not fit into AWX's record of the task.
        result["changes"] = result.get("changes", [])[:100]
        if plan := result.pop("plan", None):
            self.say("\n".join(f"  {line}" for line in plan))
            return {**result, "msg": "\n".join(plan), "succeeded": True}
        rollout = result.pop("rollout", None)
        if not rollout:
            return result
        _files.write_json(folder / "gpu_rollout.json", rollout)
        self.say(_rollout_report.table(rollout))
        self.say(f"  Report: {folder}/gpu_rollout.json")
        if warning := _rollout_report.warning(rollout):
            self.warn(warning)
        return {
            **result,
            "failed": params["fail"] and not rollout["succeeded"],
            "msg": _rollout_report.verdict(rollout),
            "succeeded": rollout["succeeded"],
            "ansible_facts": {"gpu_rollout": _rollout_report.facts(rollout)},
        }
