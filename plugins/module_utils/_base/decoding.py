"""From a file's bytes to text, for every file that users give us."""

from __future__ import annotations

import io
import json


def as_text(file: io.BufferedIOBase, errors: str = "strict", newline: str | None = None) -> io.TextIOWrapper:
    # A log that was rotated under its writer starts with NULs, which are no byte order mark.
    start = file.read(4).removeprefix(bytes(4))
    file.seek(0)
    return io.TextIOWrapper(file, json.detect_encoding(start), errors, newline)  # type: ignore[arg-type]
