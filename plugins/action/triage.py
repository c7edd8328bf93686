from __future__ import annotations

from pathlib import Path
from typing import cast

from ..module_utils._base.options import is_none
from ..module_utils._base.task import Error, Params, Result
from ..module_utils._diagnose.document import Diagnosis
from ..module_utils._diagnose.triage import FINE, conclude, like_the_job, settles_it
from ..modules import triage
from ..plugin_utils import _roles
from ..plugin_utils._arguments import validate
from ..plugin_utils._files import retire, write_json
from ..plugin_utils._runner import Runner
from .ddp_probe import ActionModule as Probe

# Enough to tell a slow node from a slow partner.
_PARTNERS = 3


class ActionModule(Runner):
    module = triage
    _supports_async = False

    def perform(self, args: Params) -> Result:
        params, __ = validate(triage, args)
        if "job" not in params["diagnosis"]:
            raise Error("The option diagnosis takes the result of gpuready.cluster.log_info.")
        _roles.refuse_replay(self.variables)
        if self._task.check_mode:
            return {"changed": False, "skipped": True, "msg": "The probe does not run with --check."}
        diagnosis, folder = cast(Diagnosis, params["diagnosis"]), Path(params["report_dir"]).expanduser()
        retire(folder, "triage", ["json"])
        probe, doubt = self.sibling(Probe), ""
        result: Result = {"changed": False}
        for args in self._probes(diagnosis, params):
            if probe.report and settles_it(probe.report):
                break
            doubt = like_the_job(probe.report) if probe.report else ""
            changed, result = result["changed"], probe.call(args)
            result["changed"] = changed or result["changed"]
            if result.get("failed"):
                return result
        answer = conclude(diagnosis, probe.report, doubt)
        write_json(folder / "triage.json", answer)
        message = f"Answer: {answer['answer']}. {answer['why']}"
        self.say(message)
        facts = {**result.get("ansible_facts", {}), "triage": answer}
        return {**result, "msg": message, "succeeded": answer["answer"] == FINE, "ansible_facts": facts}

    def _probes(self, diagnosis: Diagnosis, params: Params) -> list[Params]:
        """First as the job ran. Where that settles nothing, with the probe's own pods."""
        if not diagnosis["job"]["nodes"]:
            return []
        args = self._probe_args(diagnosis, params)
        like = args["like"] or diagnosis["job"]["like"]
        if args["launcher"] != "kubernetes" or not like or is_none(like):
            return [args]
        # The job's own settings must condemn no node.
        return [{**args, "like": like, "quarantine": False, "label_nodes": False}, {**args, "like": None}]

    def _probe_args(self, diagnosis: Diagnosis, params: Params) -> Params:
        job, args = diagnosis["job"], _roles.arguments("ddp_probe", self.variables)
        launcher = job["scheduler"] or args["launcher"] or "kubernetes"
        if launcher in ("kubernetes", "slurm") and args["partners"] is None:
            args["partners"] = _PARTNERS
        return {
            **args,
            **dict.fromkeys(("selector", "node_count", "nodelist")),
            "launcher": launcher,
            "nodes": job["nodes"],
            "partition": args["partition"] or job["partition"],
            "report_dir": params["report_dir"],
            "fail": False,
        }
