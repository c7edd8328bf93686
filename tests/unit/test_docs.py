"""The manual agrees with the code."""

import re

import pytest
from tools import causes

from lab.layout import ROOT
from plugins.plugin_utils import _roles

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_causes_and_checks_pages_are_current():
    for path, text in causes.pages().items():
        assert path.read_text() == text, "run `make specs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_variable_that_the_manual_names_exists():
    prefixes = "|".join(["gpuready", *_roles.MODULES])
    named = {name for page in PAGES for name in re.findall(rf"\b(?:{prefixes})_\w+", page.read_text())}
    # A module and a file.
    assert named - set(_roles.variables()) == {"gpu_metrics_info", "ddp_probe_gpus"}
