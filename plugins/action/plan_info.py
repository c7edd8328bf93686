from __future__ import annotations

from ..module_utils._base.task import Params, Result
from ..module_utils._site.components import COMPONENTS
from ..modules import plan_info
from ..plugin_utils import _roles
from ..plugin_utils._runner import Runner
from ..plugin_utils._tags import Tags


class ActionModule(Runner):
    module = plan_info

    def perform(self, args: Params) -> Result:
        roles = _roles.settings_of((component.role for component in COMPONENTS), self.variables, self.find_file)
        chosen = list(filter(Tags(self.variables, self._task.tags).allow, roles))
        return super().perform({**args, "roles": roles, "chosen": chosen})
