from __future__ import annotations

from pathlib import Path

from ..module_utils._base.task import Params, Result
from ..module_utils._patrol.settings import parse
from ..modules import gpu_patrol
from ..plugin_utils import _patrol_report, _roles
from ..plugin_utils._arguments import validate
from ..plugin_utils._probe_report import text
from ..plugin_utils._probe_report.files import ProbeFiles
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = gpu_patrol
    _supports_async = False

    def needs_cluster(self, args: Params) -> bool:
        return args["probe_settings"]["launcher"] == "kubernetes"

    def perform(self, args: Params) -> Result:
        params, __ = validate(gpu_patrol, args)
        parse(params)
        args = {**args, "probe_settings": _roles.probe_for_another_role(self.variables, self.find_file)}
        if self._task.check_mode:
            result = super().perform(args)
            self.say(f"  {result['msg']}")
            return result
        files = ProbeFiles(Path(params["report_dir"]))
        files.retire()
        _patrol_report.retire(files.folder)
        result = super().perform(args)
        report, patrol = result.pop("report", None), result.pop("patrol", None)
        if report and report["nodes"]:
            files.write(report)
        if not patrol:
            return result
        _patrol_report.write(files.folder, patrol)
        self.say(_patrol_report.table(patrol))
        for entry in report["quarantine"]:
            self.say(f"  {text.quarantine_line(entry)}")
        self.say(f"  Reports: {files.folder}/gpu_patrol.{{json,html}}")
        for warning in _patrol_report.warnings(patrol):
            self.warn(warning)
        if params["fail"] and not patrol["succeeded"]:
            result["failed"] = True
        facts = {"gpu_patrol": _patrol_report.facts(patrol)}
        # One entry for each of thousands of nodes would not fit into AWX's record of the task.
        result["changes"] = result.get("changes", [])[:100]
        return {
            **result,
            "msg": _patrol_report.verdict(patrol),
            "succeeded": patrol["succeeded"],
            "ansible_facts": facts,
        }
