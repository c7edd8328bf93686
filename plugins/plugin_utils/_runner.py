"""The action behind every module.

A shipped module costs about half a second, so on a local connection the module's function is called directly.
Anywhere else (a bastion, `become`, `async`) the same module is shipped.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._base.lifetime import stoppable
from ..module_utils._base.masking import without
from ..module_utils._base.task import Error, Json, Task
from ..module_utils._base.text import printable
from ..module_utils._kube.connection import HAS_KUBERNETES
from ._arguments import Variables, complete, validate

display = Display()


class Runner(ActionBase):
    module: ModuleType
    _supports_check_mode = True
    _supports_async = True

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        self.variables = Variables(self._templar, task_vars or {})
        try:
            with stoppable():
                return self.perform(complete(self.module, self._task.args, self.variables, self.find_file))
        except Error as error:
            return {"changed": False, **error.result, "failed": True, "msg": str(error)}

    def perform(self, args: Json) -> Json:
        """Subclasses add what must happen on the controller."""
        return self._in_process(args) if self._can_run_here(args) else self._shipped(args)

    def needs_cluster(self, args: Json) -> bool:
        return "kubeconfig" in self.module.ARGUMENT_SPEC

    def find_file(self, path: str) -> str:
        """A path as typed on the command line, or else where Ansible looks for a role's or playbook's files."""
        path = os.path.expanduser(path)
        search = self._task.get_search_path()
        candidates = [path, *(os.path.join(folder, *part, path) for folder in search for part in (["files"], []))]
        return next(filter(os.path.exists, candidates), path)

    def say(self, message: str) -> None:
        if not self._task.no_log:
            display.display(printable(message))

    def warn(self, message: str) -> None:
        if not self._task.no_log:
            display.warning(printable(message))

    def _can_run_here(self, args: Json) -> bool:
        local = self._connection.transport == "local" and not self._connection.become and not self._task.async_val
        # Where only the interpreter that the inventory names has the library, the module is shipped to that.
        able = HAS_KUBERNETES or not self.needs_cluster(args)
        return local and able and boolean(self.variables.get("gpuready_in_process", True))

    def _in_process(self, args: Json) -> Json:
        with self.task_environment():
            params, secrets = validate(self.module, args)
            task = Task(
                check=bool(self._task.check_mode),
                diff=bool(self._task.diff),
                warn=lambda message: self.warn(without(message, secrets)),
                progress=lambda message: self.say("  " + without(message, secrets)),
            )
            result = task.execute(self.module.run, params)
        return without(result, secrets)

    def _shipped(self, args: Json) -> Json:
        detached = bool(self._task.async_val) and not self._connection.has_native_async
        name = f"gpuready.cluster.{self.module.__name__.rpartition('.')[2]}"
        result = self._execute_module(name, module_args=args, task_vars=self.variables.raw, wrap_async=detached)
        result.get("invocation", {}).get("module_args", {}).pop("files", None)
        if not detached:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return result

    @contextlib.contextmanager
    def task_environment(self) -> Iterator[None]:
        added: dict[str, Any] = {}
        self._compute_environment_string(added)
        saved = dict(os.environ)
        os.environ.update({str(key): str(value) for key, value in added.items()})
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(saved)
