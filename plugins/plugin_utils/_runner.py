"""The action behind every module.

A shipped module costs about half a second, so on a local connection the module's function is called directly.
Anywhere else (a bastion, `become`, `async`) the same module is shipped.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any, TypeVar

from ansible import context
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._base.lifetime import stoppable
from ..module_utils._base.masking import without
from ..module_utils._base.task import Error, Params, Result, Task
from ..module_utils._base.text import listing, printable
from ..module_utils._kube.connection import HAS_KUBERNETES
from . import _names
from ._arguments import Variables, complete, role_options, validate

display = Display()
Action = TypeVar("Action", bound="Runner")


class Runner(ActionBase):
    module: ModuleType
    _supports_check_mode = True
    _supports_async = True

    def run(self, tmp: None = None, task_vars: Params | None = None) -> Result:
        super().run(tmp, task_vars)
        self.variables = Variables(self._templar, task_vars or {})
        try:
            with stoppable():
                self._check_role_variables()
                result = self.call(self._task.args)
        except Error as error:
            result = {"changed": False, **error.result, "failed": True, "msg": str(error)}
        self._say_deletions(result)
        return result

    def call(self, args: Params) -> Result:
        return self.perform(complete(self.module, args, self.variables, self.find_file))

    def sibling(self, action: type[Action]) -> Action:
        """Another of our actions, to call as a part of this task."""
        other = action(
            self._task, self._connection, self._play_context, self._loader, self._templar, self._shared_loader_obj
        )
        other.variables = self.variables
        return other

    def perform(self, args: Params) -> Result:
        """Subclasses add what must happen on the controller."""
        return self._in_process(args) if self._can_run_here(args) else self._shipped(args)

    def needs_cluster(self, args: Params) -> bool:
        return "kubeconfig" in self.module.ARGUMENT_SPEC

    def find_file(self, path: str) -> str:
        """A path as typed, or else beside the role, the playbook or the inventory, or in a `files` folder there."""
        path = os.path.expanduser(path)
        # Ansible's own search path has only the imported playbook's folder, which is ours.
        given = (*context.CLIARGS.get("args", ()), *self.variables.get("ansible_inventory_sources", []))
        search = [
            *self._task.get_search_path(),
            ".",
            *(item if os.path.isdir(item) else os.path.dirname(item) for item in given),
        ]
        candidates = [path, *(os.path.join(folder, part, path) for folder in search for part in ("files", ""))]
        return next(filter(os.path.exists, candidates), path)

    def say(self, message: str) -> None:
        if not self._task.no_log:
            display.display(printable(message))

    def warn(self, message: str) -> None:
        if not self._task.no_log:
            display.warning(printable(message))

    @property
    def _name(self) -> str:
        return self.module.__name__.rpartition(".")[2]

    def _check_role_variables(self) -> None:
        """A role in a user's own playbook has no preflight before it."""
        if self.variables.raw.get("ansible_role_name") == f"gpuready.cluster.{self._name}":
            known = [f"{self._name}_{option}" for option in role_options(self.module)]
            for warning in _names.check(self.variables.raw, [*known, "ddp_probe_address"], [f"{self._name}_"]):
                self.warn(warning)

    def _say_deletions(self, result: Result) -> None:
        verb = "Would remove" if self._task.check_mode else "Removed"
        for change in result.get("changes", ()):
            if change["action"] == "delete":
                self.say(f"  {verb} {change['object']}")
            elif "removes" in change:
                self.say(f"  {verb} {listing(change['removes'], 20)} from {change['object']}")

    def _can_run_here(self, args: Params) -> bool:
        local = self._connection.transport == "local" and not self._connection.become and not self._task.async_val
        # Where only the interpreter that the inventory names has the library, the module is shipped to that.
        able = HAS_KUBERNETES or not self.needs_cluster(args)
        return local and able and boolean(self.variables.get("gpuready_in_process", True))

    def _in_process(self, args: Params) -> Result:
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

    def _shipped(self, args: Params) -> Result:
        detached = bool(self._task.async_val) and not self._connection.has_native_async
        name = f"gpuready.cluster.{self._name}"
        result = self._execute_module(name, module_args=args, task_vars=self.variables.raw, wrap_async=detached)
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
