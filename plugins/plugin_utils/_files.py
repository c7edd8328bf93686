"""The folder for reports, on the controller."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..module_utils._base.files import write_atomically
from ..module_utils._base.task import Error

# AWX drops a task's result above 700,000 characters, and the task's message needs room too.
MOST_CHARACTERS = 600_000


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise Error(f"Cannot write reports to {folder}: {error.strerror}. Set gpuready_report_dir.") from None


def write_json(path: Path, report: Mapping[str, object]) -> None:
    # One key on each line: indenting more would leave the C encoder, at ten times the cost.
    entries = ",\n".join(
        f"  {json.dumps(key)}: {json.dumps(value, check_circular=False)}" for key, value in report.items()
    )
    with writing_to(path.parent):
        write_atomically(path, f"{{\n{entries}\n}}\n")


def write_page(path: Path, page: str) -> None:
    with writing_to(path.parent):
        write_atomically(path, page)


def retired(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def retire(folder: Path, stem: str, suffixes: Iterable[str]) -> None:
    """Move the last reports aside, so that a run that dies leaves no old result looking current."""
    with writing_to(folder):
        for path in (folder / f"{stem}.{suffix}" for suffix in suffixes):
            with contextlib.suppress(FileNotFoundError):
                path.replace(retired(path))
        # Finding out now that the folder takes no files saves a whole run.
        write_atomically(folder / f".{stem}", "\n")
        (folder / f".{stem}").unlink(missing_ok=True)
