from __future__ import annotations

from ..module_utils._base.task import Params, Result
from ..modules import mirror_info
from ..plugin_utils import _roles
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = mirror_info

    def perform(self, args: Params) -> Result:
        # The sweep runs on Slurm and pulls nothing.
        on_kubernetes = [role for role in _roles.MODULES if role != "slurm_sweep"]
        given = _roles.settings_of(on_kubernetes, self.variables, self.find_file)
        # Upstream's names are wanted.
        roles = {role: {**params, "image_registry": None} for role, params in given.items()}
        return super().perform({**args, "roles": roles})
