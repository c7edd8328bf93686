"""Write the pages that the code's tables hold: `make specs`."""

from pathlib import Path

from plugins.module_utils._base.cause import NETWORK
from plugins.module_utils._base.causes import SECTIONS
from plugins.module_utils._probe.plan.checks import CHECKS
from plugins.module_utils._probe.plan.expected import MODELS

DOCS = Path(__file__).resolve().parents[2] / "docs"
MARK = "<!-- `make specs` writes the rest. -->\n"


def _table(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def _cause(cause):
    notes = [cause.origin.value]
    if cause.waivable:
        notes.append("waivable")
    if cause.cleared_by != NETWORK:
        notes.append(f"cleared by `{cause.cleared_by}`")
    return f"`{cause.slug}`", ", ".join(notes), cause.meaning, cause.fix


def _causes():
    heads = ("Cause", "Origin", "Meaning", "Fix")
    return "".join(f"\n## {title}\n\n{_table(heads, sorted(map(_cause, rows)))}" for title, rows in SECTIONS.items())


def _checks():
    rows = [
        (
            f"`{check.name}`",
            check.unit,
            check.source.value,
            check.rule.value.format(allowance=check.allowance),
            check.cause and f"`{check.cause}`",
        )
        for check in CHECKS
    ]
    return "\n" + _table(("Check", "Figure", "From", "Rule", "Cause"), rows)


def _floors():
    rows = [(model.name, f"{model.tflops:g}", f"{model.memory_gbs:g}", model.source) for model in MODELS]
    return "\n" + _table(("Card", "`tflops` and `burn_tflops`", "`memory_gbs`", "Source"), rows)


def pages():
    """Each page's path, and what it should hold."""
    tables = {DOCS / "causes.md": _causes(), DOCS / "checks.md": _checks(), DOCS / "gpus.md": _floors()}
    return {path: path.read_text().partition(MARK)[0] + MARK + text for path, text in tables.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
