"""One line of a log, without what terminals, container runtimes and launchers wrap it in."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from .._base.data import dig

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_RECORD = re.compile(r'\n(\{.*"(?:log|message|MESSAGE|textPayload)": ?".*\})\r?(?=\n|\Z)')
_MESSAGE_KEYS = ("log", "message", "MESSAGE", "textPayload")
_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*"
_NAME = r"[A-Za-z0-9][\w.-]{0,252}"
_PREFIXES = re.compile(
    rf"""
    (?:\[pod/(?P<pod>{_NAME})/[\w.-]+\]\ ?)?                                     # kubectl --prefix
    (?:(?P<stamp>{_STAMP}|[A-Z][a-z]{{2}}\ [\ \d]\d\ \d\d:\d\d:\d\d)\ ?
       (?:std(?:out|err)\ [FP]\ ?                                                # a container runtime
         |(?P<machine>{_NAME})\ (?:kernel|[\w.@/-]+\[\d+\]|[a-z][\w./-]*(?=:\ \[)):\ ?  # syslog
       )?)?
    (?:\ {{0,6}}(?P<task>\d{{1,7}}):(?:\ |$)                                     # srun --label
      |(?!python)(?P<shell_host>[a-z][a-z.-]{{0,60}}\d[a-z\d.-]{{0,190}}):(?:\ |$)  # pdsh
    )?
    (?P<text>
      (?:\[\d+,(?P<mpi_rank>\d{{1,7}})\]<std(?:out|err)>:)?                      # mpirun --tag-output
      (?:\[default(?P<local_rank>\d{{1,4}})\]:)?                                 # torchrun --tee
      (?:\[rank(?P<rank>\d{{1,7}})\]:?\ ?)?
      (?P<body>.*))
    """,
    re.VERBOSE | re.DOTALL,
)
_NCCL = re.compile(rf"(?<![\w.-])({_NAME}):(?:(\d{{1,9}}):\d+ \[(?:(\d\d?)|\d+)\]|pid=)")
_STEP_DAEMON = re.compile(rf"slurmstepd-({_NAME}):")
_CLOCK = re.compile(r"(?:\d{4}-(\d\d)-|\b[IWEF](\d\d?))(\d\d)[ T_](\d\d:\d\d:\d\d)")


def unwrapped(text: str) -> str:
    """Whole lines without colours, no-break spaces and JSON envelopes. Their number stays the same."""
    if "{" in text:
        text = _RECORD.sub(_message, "\n" + text)[1:]
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\xa0", " ").replace("\ufeff", "")


def _message(found: re.Match[str]) -> str:
    try:
        record = json.loads(found[1])
        message = next(record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), str))
    except (ValueError, StopIteration, RecursionError):
        return found[0]
    pod = dig(record, "kubernetes", "pod_name") or dig(record, "resource", "labels", "pod_name")
    stamp = str(record.get("time") or record.get("timestamp"))
    prefix = f"[pod/{pod}/main] " if re.fullmatch(_NAME, str(pod)) else ""
    prefix += f"{stamp} stdout F " if re.fullmatch(_STAMP, stamp) else ""
    return "\n" + "\r".join(prefix + part for part in message.splitlines())


def real_host(name: str | None) -> str:
    """Nothing for the names that every machine has."""
    return "" if not name or re.match(r"(ip6-)?localhost\b|127\.|::1$|<?none\b", name, re.IGNORECASE) else name


class Line(NamedTuple):
    # As the job wrote it.
    text: str
    # Without the rank's prefix too.
    body: str
    # The pod or the host that a prefix names, and srun's task. They tell apart the writers of a shared file.
    writer: str
    task: int | None
    from_syslog: bool
    stamp: str
    rank: int | None
    local_rank: int | None
    # What NCCL or Slurm put into the text.
    host: str
    pid: int | None
    gpu: int | None

    @property
    def time(self) -> str:
        """As `01-02 09:27:47`, since torch prints no year or zone."""
        found = _CLOCK.search(self.stamp or self.text[:120])
        return f"{int(found[1] or found[2]):02}-{found[3]} {found[4]}" if found else ""


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)


def parse(raw: str) -> Line:
    parts = _PREFIXES.match(raw)
    assert parts, "every part of the pattern is optional"
    body, host, pid, gpu = parts["body"], "", None, None
    if (" [" in body or ":pid=" in body) and (nccl := _NCCL.search(body, 0, 400)):
        host, pid, gpu = nccl[1], _number(nccl[2]), _number(nccl[3])
    elif daemon := _STEP_DAEMON.match(body):
        host = daemon[1]
    return Line(
        text=parts["text"].strip(),
        body=body,
        writer=real_host(parts["pod"] or parts["machine"] or parts["shell_host"]),
        task=_number(parts["task"]),
        from_syslog=bool(parts["machine"]),
        stamp=parts["stamp"] or "",
        rank=_number(parts["rank"] or parts["mpi_rank"]),
        local_rank=_number(parts["local_rank"]),
        host=real_host(host),
        pid=pid,
        gpu=gpu,
    )
