from __future__ import annotations

from pathlib import Path

from ..module_utils._base.lifetime import Stop
from ..module_utils._base.task import Error, Params, Result, Task
from ..module_utils._probe.launch.settings import Settings, parse
from ..module_utils._probe.report.schema import Report
from ..module_utils._probe.settings import replay_path
from ..modules import ddp_probe
from ..plugin_utils._arguments import node_code, read_report, validate
from ..plugin_utils._probe_report import text
from ..plugin_utils._probe_report.files import ProbeFiles, facts_of
from ..plugin_utils._runner import Runner
from ..plugin_utils._ssh_hosts import ssh_hosts


class ActionModule(Runner):
    module = ddp_probe
    # The reports are written here, after the module has returned.
    _supports_async = False
    report: Report | None = None

    def needs_cluster(self, args: Params) -> bool:
        return args.get("launcher", "kubernetes") == "kubernetes"

    def perform(self, args: Params) -> Result:
        params, __ = validate(ddp_probe, args)
        settings = parse(params)
        if settings.launcher == "ssh" and not replay_path(params):
            args = {**args, "hosts": ssh_hosts(settings.nodes, self.variables.raw)}
        files = ProbeFiles(Path(settings.report_dir))
        if self._task.check_mode:
            return super().perform(args)
        if path := replay_path(params):
            result = self._replay(path, params, settings, files)
        else:
            files.retire()
            result = super().perform({**args, "files": {**params["files"], **node_code("probe")}})
        if "report" not in result:
            return result
        report = self.report = result.pop("report")
        if report.get("burn_in", {}).get("interrupted"):
            # Ansible is ending, and may take no more output.
            files.write(report)
            raise Stop
        self.say(text.table(report))
        message = text.verdict(report)
        try:
            files.write(report)
        except Error as error:
            raise Error(f"{error}\n{message}", changed=result.get("changed", False)) from None
        self.say(f"  Reports: {files.folder}/ddp_probe.{{json,html,xml}} and ddp_probe_gpus.csv")
        for warning in text.warnings(report):
            self.warn(warning)
        facts = {"ddp_probe": facts_of(report, files.folder)}
        excused = settings.pass_if_all_busy and report["all_busy"] and report["verdict"] == "inconclusive"
        result["succeeded"] = report["verdict"] in ("pass", "partial") or excused
        if settings.fail and not result["succeeded"]:
            result["failed"] = True
        return {"msg": message, **result, "ansible_facts": facts}

    def _replay(self, path: str, params: Params, settings: Settings, files: ProbeFiles) -> Result:
        # Ansible compiles each import anew, and no other run needs this one.
        from ..module_utils._probe.report.replay import replay

        def run(params: Params, task: Task) -> Result:
            stored = read_report(path, self.find_file, settings.report_dir)
            report = replay(stored, path, settings, keep_baseline=params["baseline_file"] is None)
            files.retire()
            return {"report": report}

        return Task().execute(run, params)
