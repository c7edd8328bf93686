from __future__ import annotations

from pathlib import Path

from ..module_utils._base.task import Params, Result
from ..modules import stale_reports
from ..plugin_utils._arguments import validate
from ..plugin_utils._files import retire
from ..plugin_utils._probe_report.files import ProbeFiles
from ..plugin_utils._roles import is_replay
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = stale_reports
    _supports_async = False

    def perform(self, args: Params) -> Result:
        params, __ = validate(stale_reports, args)
        # A replay may be about to read one of these files, and moves them aside itself.
        if not self._task.check_mode and not is_replay(self.variables):
            ProbeFiles(Path(params["report_dir"])).retire()
            if params["beside_the_probe"]:
                retire(Path(params["report_dir"]).expanduser(), params["beside_the_probe"], ("json", "html"))
        return {"changed": False}
