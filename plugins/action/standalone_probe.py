from __future__ import annotations

from pathlib import Path

from ..module_utils._base.files import write_atomically
from ..module_utils._base.task import Params, Result
from ..modules import standalone_probe
from ..plugin_utils import _archive, _roles
from ..plugin_utils._arguments import validate
from ..plugin_utils._files import writing_to
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = standalone_probe
    _supports_async = False

    def perform(self, args: Params) -> Result:
        params, __ = validate(standalone_probe, args)
        path = Path(params["report_dir"]).expanduser().absolute() / "ddp_probe.pyz"
        content = _archive.build(_roles.checked("ddp_probe", self.variables, self.find_file))
        changed = not path.is_file() or path.read_bytes() != content
        if changed and not self._task.check_mode:
            with writing_to(path.parent):
                write_atomically(path, content)
                path.chmod(0o755)
        self.say(f"  The probe in one file: {path}")
        return {"changed": changed, "path": str(path)}
