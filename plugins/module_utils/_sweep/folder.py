"""A sweep's folder on the cluster.

It is the only record: nothing depends on Slurm's accounting or on the controller.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from .._base.decoding import as_text
from .._base.files import write_atomically
from .._base.task import Error
from .cases import digest
from .records import DECODER, JobPlan, Record, drop_deep_result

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

        # Earlier releases left the user's variables readable by everyone.
        for path in (*self.path.glob("jobs/plan-*.json"), *self.path.glob("cases/*/attempt-*/task.json")):
            with contextlib.suppress(PermissionError):
                path.chmod(0o600)

    def record(self, case_id: str) -> Record:
        record: Record = read_json(self.path / "cases" / case_id / "record.json")
        drop_deep_result(record)
        return record

    def require_space(self) -> None:
        """A job that cannot write here cannot say so either."""
        probe = self.path / "jobs" / ".space"
        write_atomically(probe, " " * (1 << 16))
        probe.unlink()

    def store_code(self, sources: dict[str, str]) -> Path:
        """In a folder named for the content, so that a newer collection never changes a running job's code."""
        folder = self.path / "code" / digest(sources)
        for name, text in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / name).exists():
                write_atomically(folder / name, base64.b64decode(text) if name.endswith(".pyz") else text)
        return folder

    def store_job(self, plan: JobPlan, script: str) -> tuple[Path, Path]:
        """The script is named for the plan, so the queue shows which plan each job has."""
        script_path, plan_path = (self.path / "jobs" / f"plan-{digest(plan)}{suffix}" for suffix in (".sh", ".json"))
        write_atomically(plan_path, json.dumps(plan), private=True)
        write_atomically(script_path, script)
        return script_path, plan_path

    def plan_of(self, script: str) -> JobPlan | None:
        """None for the job of an earlier release."""
        found = re.search(r"/jobs/(plan-[0-9a-f]{16})\.sh", script)
        return (read_json(self.path / "jobs" / f"{found[1]}.json") or None) if found else None

    def outcome_path(self, job_name: str) -> Path:
        return self.path / "jobs" / f"{job_name}.json"

    def last_log(self, job_name: str) -> str:
        logs = sorted((self.path / "jobs").glob(f"{job_name}.*.log"), key=lambda path: int(path.name.split(".")[-2]))
        return " ".join(logs[-1].read_text(errors="replace")[-600:].split()) if logs else ""


def read_json(path: Path) -> Any:
    try:
        with as_text(path.open("rb")) as file:
            return DECODER.decode(file.read())
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is damaged ({error}). Remove it to go on.") from None
