from __future__ import annotations

import json
from pathlib import Path
from typing import cast

from ..module_utils._base.task import Params, Result
from ..module_utils._diagnose.document import Diagnosis
from ..modules import log_info
from ..plugin_utils import _diagnosis_report
from ..plugin_utils._files import MOST_CHARACTERS
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = log_info

    def needs_cluster(self, args: Params) -> bool:
        return "job" in args or "selector" in args

    def perform(self, args: Params) -> Result:
        writes = "report_dir" in args and not self._task.check_mode
        folder = Path(args.get("report_dir", "")).expanduser().absolute()
        if writes:
            _diagnosis_report.retire(folder)
        result = super().perform(args)
        if "summary" not in result:
            return result
        self.say(result["summary"])
        if writes:
            _diagnosis_report.write(folder, cast(Diagnosis, {key: result[key] for key in Diagnosis.__annotations__}))
            self.say(f"Reports: {folder}/diagnosis.{{json,html}}")
        return result if len(json.dumps(result)) <= MOST_CHARACTERS else {**result, "ranks": []}
