"""A module's `main`, for when it is shipped to another host or user instead of called in-process."""

from __future__ import annotations

from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from .lifetime import stoppable
from .masking import masked, secrets_in, without
from .task import Params, Result, Task

# What the action plugin passes of the controller's files and variables.
_INTERNAL = ("files", "roles", "hosts")


class _Module(AnsibleModule):
    def log(self, msg: str, log_args: object = None) -> None:
        """Ansible would write the options to the host's journal, with any password in a URL, value or variable."""


def run_module(argument_spec: Params, run: Callable[[Params, Task], Result]) -> None:
    module = _Module(argument_spec=argument_spec, supports_check_mode=True)
    task = Task(check=module.check_mode, diff=module._diff, warn=module.warn)
    with stoppable(watch_output=True):
        result = task.execute(run, module.params)
    shown = {name: value for name, value in module.params.items() if name not in _INTERNAL}
    result["invocation"] = {"module_args": masked(shown)}
    result = without(result, secrets_in(module.params, argument_spec))
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
