"""The collection's parts agree with each other."""

import ast
import graphlib
import importlib
import io
import re
import subprocess
import zipfile

import pytest
import yaml
from tools import role_specs

from lab.layout import ROOT, environment
from plugins.module_utils._base import cause, causes
from plugins.module_utils._probe.plan.checks import CHECKS
from plugins.plugin_utils import _archive, _roles
from plugins.plugin_utils._arguments import role_options

MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))
# Each package of module_utils may import only those before it.
LAYERS = [
    "_base",
    "_kube",
    "_inventory",
    "_install",
    "_ready",
    "_logs",
    "_nfd",
    "_amd",
    "_nvidia",
    "_rdma",
    "_metrics",
    "_slurm",
    "_sweep",
    "_probe",
    "_diagnose",
    "_patrol",
    "_site",
    "_rollout",
]


def essentials(options, nested):
    return {
        name: {
            **{key: option.get(key) for key in ("type", "elements", "default", "choices", "required")},
            "aliases": option.get("aliases") or None,
            "options": essentials(option.get(nested, {}), nested),
        }
        for name, option in options.items()
    }


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_documentation_matches_its_options(name):
    module = importlib.import_module(f"plugins.modules.{name}")
    assert essentials(role_specs.documented(module)["options"], "suboptions") == essentials(
        module.ARGUMENT_SPEC, "options"
    )
    assert f"gpuready.cluster.{name}" in yaml.safe_load(module.EXAMPLES)[0]
    group = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]["kubernetes"]
    assert (name in group) == ("kubeconfig" in module.ARGUMENT_SPEC)


def test_ansible_doc_shows_every_page():
    for kind, names in {"module": MODULES, "role": _roles.MODULES, "filter": ["explain_log"]}.items():
        argv = ["ansible-doc", "-t", kind, *(f"gpuready.cluster.{name}" for name in names)]
        shown = subprocess.run(
            argv, cwd=ROOT, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, check=False, text=True
        )
        assert all(f"gpuready.cluster.{name}" in shown.stdout.lower() for name in names), shown.stderr


@pytest.mark.parametrize("role", _roles.MODULES)
def test_a_role_passes_every_variable_and_documents_it(role):
    assert role_specs.spec_path(role).read_text() == role_specs.spec_text(role), "run `make specs`"
    passed = yaml.safe_load((ROOT / "roles" / role / "tasks/main.yml").read_text())[0][f"gpuready.cluster.{role}"]
    for option in role_options(_roles.MODULES[role]):
        assert passed[option] == f"{{{{ {role}_{option} | default(omit) }}}}"


def imports(path):
    for item in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(item, ast.Import):
            yield from (alias.name for alias in item.names)
        elif isinstance(item, ast.ImportFrom) and item.level:
            yield ".".join([*path.relative_to(ROOT).parts[: -item.level], item.module or ""])
        elif isinstance(item, ast.ImportFrom):
            yield item.module


def test_imports_point_one_way():
    for path in (ROOT / "plugins/module_utils").rglob("*.py"):
        layer = LAYERS.index(path.relative_to(ROOT).parts[2])
        for name in imports(path):
            if name.startswith("plugins."):
                assert name.split(".")[1] == "module_utils", (path, name)
                assert LAYERS.index(name.split(".")[2]) <= layer, (path, name)
            assert not name.startswith("kubernetes") or path.name == "connection.py", path
            assert not name.startswith("torch"), path
            if "plan" in path.relative_to(ROOT).parts:
                assert not re.search(r"_kube|launch|session|^(os|time|subprocess)$", name), (path, name)
    for folder, barred in {
        "probe": ("ansible", "plugins"),
        "sweep": ("ansible", "plugins", "torch"),
        "tests/lab": ("plugins",),
    }.items():
        assert not [path for path in (ROOT / folder).rglob("*.py") for name in imports(path) if name.startswith(barred)]


def test_no_import_is_circular():
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = [path for folder in ("plugins", "probe", "standalone", "sweep") for path in (ROOT / folder).rglob("*.py")]
    names = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {}
    for name, path in names.items():
        targets = {*imports(path), *(f"{path.parent.name}.{sibling}" for sibling in imports(path))}
        for item in ast.walk(ast.parse(path.read_text())):
            if isinstance(item, ast.ImportFrom) and item.level:
                package = [*name.split(".")[: -item.level], *filter(None, [item.module])]
                targets |= {".".join([*package, alias.name]) for alias in item.names}
        graph[name] = targets & names.keys()
    assert "plugins.module_utils._probe.jobs" in graph["plugins.module_utils._probe.session"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(names)


def test_every_cause_in_the_code_is_in_the_registry():
    """The cause is the second argument of these calls, or the fourth of an assessment's."""
    places = {"Obstacle": 1, "problem": 1, "Trouble": 0, "Explanation": 0, "Finding": 2, "hint": 2}
    places.update(conclude=3, conclude_unless_waived=3)
    named = {check.cause for check in CHECKS if check.cause}
    for path in (ROOT / "plugins").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            place = places.get(ast.unparse(call.func).rpartition(".")[2]) if isinstance(call, ast.Call) else None
            if place is not None and len(call.args) > place and isinstance(call.args[place], ast.Constant):
                named.add(call.args[place].value)
    assert {"csv", "olm-failed", "no-ipam", "slow-node"} <= named <= causes.CAUSES.keys()
    assert len(causes.CAUSES) == sum(map(len, causes.SECTIONS.values()))
    rounds = {
        cause.NETWORK,
        cause.NETWORK_SPEED,
        cause.FLOOR,
        cause.TRANSPORT,
        cause.BURN_IN,
        cause.PORT_COUNTERS,
        cause.NVLINK_DOMAIN,
    }
    assert {row.cleared_by for row in causes.CAUSES.values()} <= rounds | {check.name for check in CHECKS}


def test_the_one_file_probe_holds_no_launcher_and_no_installer():
    names = zipfile.ZipFile(io.BytesIO(_archive.build({}))).namelist()
    packages = {name.split("/")[2] for name in names if name.startswith("plugins/module_utils/_") and "__" not in name}
    assert packages == {"_base", "_logs", "_probe"}
    assert [name.rpartition("/")[2] for name in names if "/launch/" in name] == ["__init__.py", "base.py"]
