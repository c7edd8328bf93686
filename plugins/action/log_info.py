from __future__ import annotations

from ..module_utils._base.task import Params, Result
from ..modules import log_info
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = log_info

    def needs_cluster(self, args: Params) -> bool:
        return "job" in args or "selector" in args

    def perform(self, args: Params) -> Result:
        result = super().perform(args)
        if "summary" in result:
            self.say(result["summary"])
        return result
