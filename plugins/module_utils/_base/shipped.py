"""A module's `main`, for when it is shipped to another host or user instead of called in-process."""

from __future__ import annotations

from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from .lifetime import stoppable
from .masking import secrets_in, without
from .task import Json, Task


def run_module(argument_spec: Json, run: Callable[[Json, Task], Json]) -> None:
    module = AnsibleModule(argument_spec=argument_spec, supports_check_mode=True)
    task = Task(check=module.check_mode, diff=module._diff, warn=module.warn)
    with stoppable():
        result = without(task.execute(run, module.params), secrets_in(module.params, argument_spec))
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
