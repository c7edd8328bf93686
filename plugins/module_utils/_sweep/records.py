"""What a sweep's folder holds. The batch job runs this file too; sweep/records.py links to it."""

from __future__ import annotations

import json
import math
from typing import Any, Literal, TypedDict

CaseState = Literal["ok", "failed", "timeout", "oom", "pending"]
# Ansible and the report walk a result by recursion.
DEEPEST_RESULT = 32


class Record(TypedDict, total=False):
    """A finished case."""

    params: dict[str, Any]
    argv: list[str]
    job_id: str
    nodes: list[str]
    gpu_models: list[str]
    versions: dict[str, str]
    state: CaseState
    skipped: bool
    exit_code: int | None
    started: str
    seconds: float
    logs: str
    error: str
    # The program's own JSON, or why it was left out.
    result: Any
    result_error: str


class PlannedCase(TypedDict):
    id: str
    params: dict[str, Any]
    argv: list[str]
    env: dict[str, str]
    # The case that differs only in having the next smaller size.
    smaller: str | None
    # In a retry, the job that wrote the record. That record stays until the new one takes its place.
    replaces: str | None


class JobPlan(TypedDict):
    """What one batch job is to do."""

    folder: str
    outcome: str
    # A digest of how it was submitted.
    request: str
    srun: list[str]
    container: list[str]
    python: str
    workdir: str
    case_timeout: int
    profiler: str | None
    profiler_args: list[str]
    result_file: str | None
    probe: bool
    probe_backend: str
    cases: list[PlannedCase]


def is_done(case: PlannedCase, record: Record) -> bool:
    return bool(record) and record.get("job_id") != case["replaces"]


def _finite(text: str) -> float | None:
    return float(text) if math.isfinite(float(text)) else None


# JSON has no infinity and no NaN, so those become null.
DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=lambda _: None)


def drop_deep_result(record: Record) -> None:
    level = [record.get("result")]
    for __ in range(DEEPEST_RESULT + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]
    record["result"] = None
    record["result_error"] = f"The result is nested more than {DEEPEST_RESULT} deep."
