"""From a task's arguments and the play's variables to a module's parameters."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._base.masking import secrets_in
from ..module_utils._base.task import Error, Json
from ..module_utils._install.site import SITE_SPEC

COLLECTION = Path(__file__).parents[2]
# Options that fall back to a collection-wide variable, `gpuready_` plus the option's name.
SHARED = ("kubeconfig", "context", "vendors", "report_dir", "allow_disruption", "monitoring", *SITE_SPEC)
# The largest file that each option takes, in MiB. A ConfigMap holds no more than 1.
_FILE_LIMITS = {"exporter_config_file": 1, "counters_file": 1, "baseline_file": 256}


def plain(value: Any) -> Any:
    """Without Ansible's tagged and lazy types, and with vaulted strings decrypted."""

    def convert(item: Any) -> Any:
        return dict(item) if isinstance(item, Mapping) else str(item)

    return json.loads(json.dumps(value, default=convert))


class Variables:
    def __init__(self, templar: Any, raw: Json) -> None:
        self._templar, self.raw = templar, raw

    def get(self, name: str, default: Any = None) -> Any:
        value = self._templar.template(self.raw[name]) if name in self.raw else None
        return default if value in (None, "") else value


def complete(module: ModuleType, args: Json, variables: Variables, find_file: Callable[[str], str]) -> Json:
    """Add the shared variables and the controller's files. A blank survey answer counts as not given."""
    shared = {name: variables.get(f"gpuready_{name}") for name in SHARED if name in module.ARGUMENT_SPEC}
    given = plain({key: value for layer in (shared, args) for key, value in layer.items() if value not in (None, "")})
    paths = {str(given[option]): limit for option, limit in _FILE_LIMITS.items() if option in given}
    if paths:
        given["files"] = {path: _read(find_file(path), limit) for path, limit in paths.items()}
    return given


def node_code(*folders: str) -> dict[str, str]:
    """The files that run on nodes. A module cannot read them, so they go to it as text."""
    return {
        f"<{folder}>/{path.name}": path.read_text() for folder in folders for path in (COLLECTION / folder).glob("*.py")
    }


def _read(path: str, mebibytes: int) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read((mebibytes << 20) + 1)
    except OSError as error:
        raise Error(f"Cannot read {path} on the controller: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > mebibytes << 20:
        raise Error(f"{path} is larger than the limit of {mebibytes} MiB.")
    return text


def validate(module: ModuleType, args: Json) -> tuple[Json, set[str]]:
    """The parameters as AnsibleModule would give them, and the values to keep out of all output."""
    # The validator writes into the defaults that it hands out.
    outcome = ArgumentSpecValidator(copy.deepcopy(module.ARGUMENT_SPEC)).validate(args)
    if outcome.error_messages:
        name = module.__name__.rpartition(".")[2]
        raise Error(f"Bad settings for {name}: {'; '.join(outcome.error_messages)}")
    return outcome.validated_parameters, secrets_in(outcome.validated_parameters, module.ARGUMENT_SPEC)
