"""Write each role's meta/argument_specs.yml from its module's documentation: `make specs`."""

import re
from pathlib import Path

import yaml

from plugins.doc_fragments.options import ModuleDocFragment
from plugins.plugin_utils import _roles
from plugins.plugin_utils._arguments import role_options

ROOT = Path(__file__).resolve().parents[2]


class Dumper(yaml.SafeDumper):
    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)

    def ignore_aliases(self, data):
        return True


def documented(module):
    documentation = yaml.safe_load(module.DOCUMENTATION)
    options = documentation.setdefault("options", {})
    for fragment in documentation["extends_documentation_fragment"]:
        part = (fragment.split(".")[3:] or ["documentation"])[0]
        options.update(yaml.safe_load(getattr(ModuleDocFragment, part.upper()))["options"])
    return documentation


def _as_role_option(option):
    option = dict(option)
    if "suboptions" in option:
        option["options"] = {name: _as_role_option(inner) for name, inner in option.pop("suboptions").items()}
    return option


def spec_text(role):
    module = _roles.MODULES[role]
    documentation = documented(module)
    options = {f"{role}_{name}": _as_role_option(documentation["options"][name]) for name in role_options(module)}
    main = {key: documentation[key] for key in ("short_description", "description")}
    text = yaml.dump(
        {"argument_specs": {"main": {**main, "options": options}}}, Dumper=Dumper, sort_keys=False, width=110
    )
    text = re.sub(r"\bO\((\w+)", rf"O({role}_\1", text)
    return f"---\n# Written by `make specs` from plugins/modules/{role}.py, which holds the defaults.\n{text}"


def spec_path(role):
    return ROOT / "roles" / role / "meta/argument_specs.yml"


if __name__ == "__main__":
    for name in _roles.MODULES:
        spec_path(name).write_text(spec_text(name))
