"""Write the tables of docs/causes.md that the code holds: `make specs`."""

from pathlib import Path

from plugins.module_utils._logs import fixes
from plugins.module_utils._probe.plan import causes

PAGE = Path(__file__).resolve().parents[2] / "docs/causes.md"
MARK = "<!-- `make specs` writes the rest. -->\n"


def _table(title, table):
    rows = "".join(f"| `{cause}` | {fix} |\n" for cause, fix in sorted(table.items()))
    return f"\n## {title}\n\n| Cause | Fix |\n|---|---|\n{rows}"


def page_text():
    return PAGE.read_text().partition(MARK)[0] + MARK + _table("Probe", causes.FIXES) + _table("Logs", fixes.FIXES)


if __name__ == "__main__":
    PAGE.write_text(page_text())
