"""Where the history lives: in ConfigMaps, or on Slurm in a folder."""

from __future__ import annotations

import contextlib
import fcntl
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from .._base.decoding import as_text
from .._base.files import write_atomically
from .._base.task import Error, Task
from .._kube.client import Client, in_parallel
from .._kube.converge import OWNER
from .._kube.kinds import CONFIG_MAP
from .._kube.lease import exclusively
from . import history
from .history import History

HISTORY_OWNER = "gpu-patrol-history"
_KEY = "history.json"
_LOCK_SECONDS = 300


class Store(Protocol):
    def locked(self) -> contextlib.AbstractContextManager[None]: ...

    def read(self) -> dict[int, str]: ...

    def write(self, number: int, text: str | None) -> None:
        """None removes the shard."""

    def where(self, number: int) -> str: ...


def load(store: Store, shards: dict[int, str]) -> History:
    return history.parse((store.where(number), text) for number, text in shards.items())


@contextlib.contextmanager
def editing(store: Store) -> Iterator[History]:
    """The history as it is now, with no other run at work on it. Only the shards that change are written."""
    with store.locked():
        before = store.read()
        records = load(store, before)
        try:
            yield records
        finally:
            after = history.shard_texts(records)
            changed = [number for number in {*before, *after} if before.get(number) != after.get(number)]
            in_parallel(lambda number: store.write(number, after.get(number)), changed)


class ConfigMaps:
    def __init__(self, client: Client, task: Task, namespace: str) -> None:
        self._client, self._task, self._namespace = client, task, namespace

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return exclusively(self._client, self._task, "patrol", self._namespace, _LOCK_SECONDS)

    def read(self) -> dict[int, str]:
        items = self._client.items(CONFIG_MAP, self._namespace, labels=f"{OWNER}={HISTORY_OWNER}", limit=16)
        numbered = ((re.fullmatch(r"gpuready-patrol-(\d+)", item["metadata"]["name"]), item) for item in items)
        return {int(name[1]): item.get("data", {}).get(_KEY, "") for name, item in numbered if name}

    def write(self, number: int, text: str | None) -> None:
        metadata = {"labels": {OWNER: HISTORY_OWNER}}
        item = CONFIG_MAP.new(f"gpuready-patrol-{number}", self._namespace, metadata=metadata, data={_KEY: text})
        if text is None:
            self._client.delete(item)
        else:
            self._client.apply(item)

    def where(self, number: int) -> str:
        return f"ConfigMap {self._namespace}/gpuready-patrol-{number}"


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            with (self._path / "lock").open("a") as file:
                # Unlike flock, this holds across the login nodes of a network file system.
                fcntl.lockf(file, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise Error(
                f"Cannot keep the patrol's files: {error}. Check gpu_patrol_dir and gpu_patrol_textfile."
            ) from None

    def read(self) -> dict[int, str]:
        texts = {}
        for number in range(history.SHARDS):
            try:
                with as_text(open(self.where(number), "rb"), errors="replace") as file:
                    texts[number] = file.read()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise Error(f"Cannot read the patrol's history: {error}.") from None
        return texts

    def write(self, number: int, text: str | None) -> None:
        if text is None:
            Path(self.where(number)).unlink(missing_ok=True)
        else:
            write_atomically(Path(self.where(number)), text)

    def where(self, number: int) -> str:
        return str(self._path / f"history-{number}.json")
