"""ddp_probe.pyz: the probe's agent, planner and reports in one file that needs only Python and torch."""

from __future__ import annotations

import ast
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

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
_TEMPLATES = ("base.html", "chart.html", "probe.html")


def _imported_by(path: Path) -> Iterator[Path]:
    """The collection's files that this one imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            start = path.parents[node.level - 1] if node.level else COLLECTION
            module = start.joinpath(*(node.module or "").split("."))
            candidates = [module, *(module / alias.name for alias in node.names)]
            yield from filter(Path.is_file, (candidate.with_suffix(".py") for candidate in candidates))


def _plugin_files() -> set[Path]:
    """What `standalone` imports, directly or not, and the report's templates."""
    needed: set[Path] = set()
    unread = list((COLLECTION / "standalone").glob("*.py"))
    while unread:
        new = set(_imported_by(unread.pop())) - needed
        needed |= new
        unread += new
    return needed | {COLLECTION / "plugins/plugin_utils/pages" / name for name in _TEMPLATES}


def build(variables: Params) -> bytes:
    """The same input gives the same bytes."""
    given = {name: variables[name] for name in BUILT_IN if variables.get(name) is not None}
    params, __ = validate(ddp_probe, {**given, "launcher": "local"})
    parse(params)
    # The connection's options may have come from the environment.
    files = {"plugins/params.json": json.dumps({**params, **dict.fromkeys(CONNECTION_SPEC)}).encode()}
    for folder in ("probe", "standalone"):
        files.update({path.name: path.read_bytes() for path in (COLLECTION / folder).glob("*.py")})
    for path in _plugin_files():
        member = path.relative_to(COLLECTION)
        files[str(member)] = path.read_bytes()
        files.update({f"{package}/__init__.py": b"" for package in list(member.parents)[:-1]})
    archive = io.BytesIO()
    archive.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(archive, "w") as members:
        for name in sorted(files):
            members.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return archive.getvalue()
