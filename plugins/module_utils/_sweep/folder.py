"""A sweep's folder on the cluster.

It is the only record: nothing depends on Slurm's accounting or on the controller.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

from .._base.files import write_atomically
from .._base.task import Error, Json
from .cases import Case, digest

FORMAT_VERSION = 1


class Folder:
    def __init__(self, parent: str, name: str) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(os.path.expandvars(parent))), name)
        version = read_json(self.path / "sweep.json").get("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise Error(f"{self.path} has format version {version}. Upgrade the collection to use it.")

    def create(self) -> None:
        for part in ("cases", "jobs"):
            (self.path / part).mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / "sweep.json", json.dumps({"format_version": FORMAT_VERSION}) + "\n")

    def record(self, case: Case) -> Json:
        return read_json(self._record_path(case))

    def _record_path(self, case: Case) -> Path:
        return self.path / "cases" / case.id / "record.json"

    def reopen(self, case: Case) -> None:
        """Make a finished case pending. Each attempt's folder keeps its own record and logs."""
        self._record_path(case).unlink(missing_ok=True)

    def store_code(self, sources: dict[str, str]) -> Path:
        """In a folder named for the content, so that a newer collection never changes a running job's code."""
        folder = self.path / "code" / digest(sources)
        for name, text in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / name).exists():
                write_atomically(folder / name, text)
        return folder

    def store_plan(self, plan: Json) -> Path:
        path = self.path / "jobs" / f"plan-{digest(plan)}.json"
        write_atomically(path, json.dumps(plan))
        return path

    def outcome_path(self, job_name: str) -> Path:
        return self.path / "jobs" / f"{job_name}.json"

    def last_log(self, job_name: str) -> str:
        logs = sorted((self.path / "jobs").glob(f"{job_name}.*.log"), key=lambda path: int(path.name.split(".")[-2]))
        return " ".join(logs[-1].read_text(errors="replace")[-600:].split()) if logs else ""


def read_json(path: Path) -> Json:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Error(f"{path} is damaged ({error}). Remove it to go on.") from None
