from __future__ import annotations

from pathlib import Path

from ..module_utils._base.task import Error, Json
from ..module_utils._probe.settings import parse
from ..modules import ddp_probe
from ..plugin_utils import _probe_text
from ..plugin_utils._arguments import node_code, validate
from ..plugin_utils._probe_files import ProbeFiles, facts_of
from ..plugin_utils._runner import Runner
from ..plugin_utils._ssh_hosts import ssh_hosts


class ActionModule(Runner):
    module = ddp_probe
    # The reports are written here, after the module has returned.
    _supports_async = False

    def needs_cluster(self, args: Json) -> bool:
        return args.get("launcher", "kubernetes") == "kubernetes"

    def perform(self, args: Json) -> Json:
        params, __ = validate(ddp_probe, args)
        nodes = parse(params).nodes
        if params["launcher"] == "ssh":
            args = {**args, "hosts": ssh_hosts(nodes, self.variables.raw)}
        if self._task.check_mode:
            return super().perform(args)
        files = ProbeFiles(Path(params["report_dir"]))
        files.retire()
        result = super().perform({**args, "files": {**params["files"], **node_code("probe")}})
        if "report" not in result:
            return result
        report = result.pop("report")
        self.say(_probe_text.table(report))
        message = _probe_text.verdict(report)
        try:
            files.write(report)
        except Error as error:
            raise Error(f"{error}\n{message}", changed=result.get("changed", False)) from None
        self.say(f"  Reports: {files.folder}/ddp_probe.{{json,html,xml}}")
        for warning in _probe_text.warnings(report):
            self.warn(warning)
        facts = {"ddp_probe": facts_of(report, files.folder)}
        if params["fail"] and report["verdict"] in ("fail", "inconclusive"):
            result["failed"] = True
        return {"msg": message, **result, "ansible_facts": facts}
