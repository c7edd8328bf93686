"""From a task's arguments and the play's variables to a module's parameters."""

from __future__ import annotations

import contextlib
import copy
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._base.decoding import as_text
from ..module_utils._base.masking import secrets_in
from ..module_utils._base.options import is_none
from ..module_utils._base.task import Error, Params
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._probe.report import baseline
from ._files import retired

COLLECTION = Path(__file__).parents[2]
# Options that fall back to a collection-wide variable, `gpuready_` plus the option's name.
SHARED = ("kubeconfig", "context", "vendors", "report_dir", "allow_disruption", "monitoring", *SITE_SPEC)
# Options that a role sets itself, or not at all.
_INTERNAL = {*CONNECTION_SPEC, *SHARED, "files", "fail", "hosts", "follow_up", "probe_settings", "roles", "retrying"}
# The largest file that each option takes, in MiB. A ConfigMap holds no more than 1, and a report has its record.
_REPORT_LIMIT = 1024
_FILE_LIMITS = {"exporter_config_file": 1, "counters_file": 1, "baseline_file": _REPORT_LIMIT}


def role_options(module: ModuleType) -> list[str]:
    """The options that a variable of the module's role sets."""
    return [name for name in module.ARGUMENT_SPEC if name not in _INTERNAL]


def plain(value: Any) -> Any:
    """Without Ansible's tagged and lazy types, and with vaulted strings decrypted."""

    def convert(item: Any) -> Any:
        return dict(item) if isinstance(item, Mapping) else str(item)

    return json.loads(json.dumps(value, default=convert))


class Variables:
    def __init__(self, templar: Any, raw: Params) -> None:
        self._templar, self.raw = templar, raw

    def get(self, name: str, default: Any = None) -> Any:
        value = self._templar.template(self.raw[name]) if name in self.raw else None
        return default if value in (None, "") else value


def complete(module: ModuleType, args: Params, variables: Variables, find_file: Callable[[str], str]) -> Params:
    """Add the shared variables and the controller's files. A blank survey answer counts as not given."""
    shared = {name: variables.get(f"gpuready_{name}") for name in SHARED if name in module.ARGUMENT_SPEC}
    given = plain({key: value for layer in (shared, args) for key, value in layer.items() if value not in (None, "")})
    for name, value in given.items():
        # `-e name=[]` and a survey give a list as text.
        if (
            module.ARGUMENT_SPEC.get(name, {}).get("type") == "list"
            and isinstance(value, str)
            and value.startswith("[")
        ):
            with contextlib.suppress(ValueError):
                given[name] = json.loads(value)
    paths = {
        option: str(given[option]) for option in _FILE_LIMITS if option in given and not is_none(str(given[option]))
    }
    if paths:
        report_dir = given.get("report_dir", "reports")
        given["files"] = {path: _contents(option, path, find_file, report_dir) for option, path in paths.items()}
    return given


def _contents(option: str, path: str, find_file: Callable[[str], str], report_dir: str) -> str:
    if option == "baseline_file":
        return baseline.without_detail(read_report(path, find_file, report_dir), path)
    return _read(find_file(path), _FILE_LIMITS[option])


def read_report(path: str, find_file: Callable[[str], str], report_dir: str) -> str:
    """An earlier ddp_probe.json. It may be the last one, which this run or a failed one has moved aside."""
    last = Path(report_dir, "ddp_probe.json").expanduser().resolve()
    moved = Path(path).expanduser().resolve() == last and not last.exists() and retired(last).exists()
    return _read(str(retired(last)) if moved else find_file(path), _REPORT_LIMIT)


def node_code(*folders: str) -> dict[str, str]:
    """The files that run on nodes. A module cannot read them, so they go to it as text."""
    return {
        f"<{folder}>/{path.name}": path.read_text() for folder in folders for path in (COLLECTION / folder).glob("*.py")
    }


def _read(path: str, mebibytes: int) -> str:
    try:
        with as_text(open(path, "rb")) as file:
            too_large = os.fstat(file.fileno()).st_size > mebibytes << 20
            text = "" if too_large else file.read((mebibytes << 20) + 1)
    except OSError as error:
        raise Error(f"Cannot read {path} on the controller: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    if too_large or len(text) > mebibytes << 20:
        raise Error(f"{path} is larger than the limit of {mebibytes} MiB.")
    return text


def validate(module: ModuleType, args: Params) -> tuple[Params, set[str]]:
    """The parameters as AnsibleModule would give them, and the values to keep out of all output."""
    # The validator writes into the defaults that it hands out.
    outcome = ArgumentSpecValidator(copy.deepcopy(module.ARGUMENT_SPEC)).validate(args)
    if outcome.error_messages:
        name = module.__name__.rpartition(".")[2]
        raise Error(f"Bad settings for {name}: {'; '.join(outcome.error_messages)}")
    return outcome.validated_parameters, secrets_in(outcome.validated_parameters, module.ARGUMENT_SPEC)
