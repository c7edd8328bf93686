from __future__ import annotations

import gc
from pathlib import Path

from ansible import context

from ..module_utils._base.task import Error, Json
from ..module_utils._base.text import did_you_mean, nearest
from ..module_utils._inventory.cards import parse_vendors
from ..modules import preflight
from ..plugin_utils import _roles
from ..plugin_utils._arguments import validate
from ..plugin_utils._probe_files import ProbeFiles
from ..plugin_utils._runner import Runner

# Ansible imports this in its main process and forks a worker for each task. Keeping all that is loaded by now out of
# garbage collection spares each worker copying those pages, and the main process walking them at exit.
gc.freeze()


class ActionModule(Runner):
    module = preflight
    _supports_async = False

    def perform(self, args: Json) -> Json:
        roles = validate(preflight, args)[0]["roles"]
        for role in set(roles) - set(_roles.MODULES):
            raise Error(f"There is no role {role}.{did_you_mean(role, _roles.MODULES)}")
        self._refuse_misspellings()
        checked = {role: _roles.checked(role, self.variables, self.find_file) for role in roles}
        if "ddp_probe" in checked and not self._task.check_mode and _probe_will_run():
            ProbeFiles(Path(checked["ddp_probe"]["report_dir"])).retire()
        named = self.variables.get("gpuready_vendors", [])
        vendors = parse_vendors([named] if isinstance(named, str) else named) if named else []
        return {"changed": False, "vendors": vendors, "given": {role: self._given(role) for role in roles}}

    def _given(self, role: str) -> list[str]:
        options = (name for name in _roles.options(_roles.MODULES[role]) if name != "wait")
        return [name for name in options if self.variables.get(f"{role}_{name}") not in (None, [], {})]

    def _refuse_misspellings(self) -> None:
        known = _roles.variables()
        for name in self.variables.raw.keys() - set(known):
            prefix = next(
                (f"{role}_" for role in ("gpuready", *_roles.MODULES) if name.lower().startswith(f"{role}_")), ""
            )
            # Users name their own variables with our prefixes too, so only a near miss is an error.
            endings = [variable.removeprefix(prefix) for variable in known if prefix and variable.startswith(prefix)]
            if close := nearest(name[len(prefix) :], endings, cutoff=0.75):
                raise Error(f"{name} is not a variable of this collection. Did you mean {prefix}{close}?")


def _probe_will_run() -> bool:
    only, skipped = (set(context.CLIARGS.get(key) or ()) for key in ("tags", "skip_tags"))
    return "ddp_probe" not in skipped and (not only or bool(only & {"all", "tagged", "ddp_probe"}))
