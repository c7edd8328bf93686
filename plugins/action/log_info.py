from __future__ import annotations

from ..module_utils._base.task import Json
from ..modules import log_info
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = log_info

    def needs_cluster(self, args: Json) -> bool:
        return "job" in args or "selector" in args

    def perform(self, args: Json) -> Json:
        result = super().perform(args)
        if "summary" in result:
            self.say(result["summary"])
        return result
