"""ddp_probe.pyz: the probe's agent, planner and reports in one file that needs only Python and torch."""

from __future__ import annotations

import io
import json
import zipfile

from ..module_utils._base.task import Params
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._probe.settings import parse
from ..modules import ddp_probe
from ._arguments import COLLECTION, validate

# The variables that judge a result, and are not about a cluster. None of them holds a secret.
BUILT_IN = (
    "floors",
    "waive",
    "all_pairs",
    "collectives",
    "max_bytes",
    "step_timeout",
    "min_busbw",
    "min_pair_busbw",
    "min_bisection_busbw",
)
_PACKAGES = "_base _kube _inventory _install _ready _logs _nfd _amd _slurm _probe"


def build(variables: Params) -> bytes:
    """The same input gives the same bytes."""
    given = {name: variables[name] for name in BUILT_IN if variables.get(name) is not None}
    params, __ = validate(ddp_probe, {**given, "launcher": "local"})
    parse(params)
    # The connection's options may have come from the environment.
    files = {"plugins/params.json": json.dumps({**params, **dict.fromkeys(CONNECTION_SPEC)}).encode()}
    files.update({f"plugins/{folder}__init__.py": b"" for folder in ("", "module_utils/", "plugin_utils/")})
    for folder in ("probe", "standalone"):
        files.update({path.name: path.read_bytes() for path in (COLLECTION / folder).glob("*.py")})
    patterns = [
        *(f"module_utils/{name}/**/*.py" for name in _PACKAGES.split()),
        "plugin_utils/**/*.py",
        "plugin_utils/pages/*",
    ]
    for path in (path for pattern in patterns for path in (COLLECTION / "plugins").glob(pattern)):
        files[str(path.relative_to(COLLECTION))] = path.read_bytes()
    archive = io.BytesIO()
    archive.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(archive, "w") as members:
        for name in sorted(files):
            members.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return archive.getvalue()
