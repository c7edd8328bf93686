from __future__ import annotations

from ..module_utils._base.task import Json
from ..module_utils._kube.connection import CONNECTION_SPEC
from ..modules import mirror_info
from ..plugin_utils import _roles
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = mirror_info

    def perform(self, args: Json) -> Json:
        # The sweep runs on Slurm and pulls nothing.
        on_kubernetes = [role for role in _roles.MODULES if role != "slurm_sweep"]
        checked = {role: _roles.checked(role, self.variables, self.find_file) for role in on_kubernetes}
        # Upstream's names are wanted, and no credentials.
        blank = {**dict.fromkeys(CONNECTION_SPEC), "image_registry": None}
        roles = {role: {**params, **blank} for role, params in checked.items()}
        return super().perform({**args, "roles": roles})
