"""Live copies of API objects. They cost one list each until someone has to wait; then they are watched."""

from __future__ import annotations

import json
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from .._base.task import Json
from . import cached
from .client import ApiError, Client
from .kinds import Kind

T = TypeVar("T")


def _whole(item: Json) -> Json:
    item["metadata"].pop("managedFields", None)
    return item


class Mirror(Generic[T]):
    """One list of objects, each cut down by `reduce`. Its watch thread only sends updates; the reader applies them."""

    def __init__(
        self, client: Client, kind: Kind, reduce: Callable[[Json], T], where: Json, name_label: str | None = None
    ) -> None:
        self._client, self._kind, self._reduce, self._where = client, kind, reduce, where
        self._name_label = name_label
        self._version = ""
        self._items = self._list()

    def __iter__(self) -> Iterator[T]:
        return iter(self._items.values())

    def _list(self) -> dict[str, T]:
        items: dict[str, T] = {}
        if self._name_label:
            items, self._version = cached.in_slices(self._client, self._kind, self._name_label, self._reduce)
            return items
        for page in self._client.pages(self._kind, **self._where):
            items.update({item["metadata"]["uid"]: self._reduce(item) for item in page["items"]})
            self._version = page["metadata"]["resourceVersion"]
        return items

    def update(self, uid: str | None, value: Any) -> None:
        if uid is None:
            self._items = value
        elif value is None:
            self._items.pop(uid, None)
        else:
            self._items[uid] = value

    def follow(self, send: Callable[[str | None, Any], None], closed: threading.Event) -> None:
        """Send updates until closed. A broken watch resumes where it was; an expired one lists again."""
        failures = 0
        while not closed.is_set():
            try:
                if not self._version:
                    send(None, self._list())
                if self._version:
                    self._watch(send, closed)
                failures = 0
            except ApiError as error:
                # Even a refusal gets more tries: a restarted API server refuses everyone until it has read its roles.
                failures += 1
                if failures > 4:
                    raise
                if error.status in (404, 410):
                    self._version = ""
            closed.wait(0.2 + failures / 2)

    def _watch(self, send: Callable[[str | None, Any], None], closed: threading.Event) -> None:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": 60,
            "resourceVersion": self._version,
            "labelSelector": self._where.get("labels"),
            "fieldSelector": self._where.get("fields"),
        }
        path = self._kind.path(self._where.get("namespace"))
        with self._client.reaching():
            for line in self._client.open("GET", path, query, headers={"Accept-Encoding": "identity"}):
                if closed.is_set() or not line.endswith(b"\n"):
                    return
                event = json.loads(line)
                item = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(410, item.get("message", ""))
                self._version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    send(item["metadata"]["uid"], None if event["type"] == "DELETED" else self._reduce(item))


class Watcher:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._mirrors: dict[object, Mirror[Any]] = {}
        self._following: set[object] = set()
        self._updates: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = threading.Event()

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def view(self, kind: Kind, reduce: Callable[[Json], T], **where: str | bool | None) -> Mirror[T]:
        """`where` is as for `Client.pages`."""
        key = (kind, reduce, *sorted(where.items()))
        if key not in self._mirrors:
            self._mirrors[key] = Mirror(self.client, kind, reduce, where)
        return self._mirrors[key]

    def large_view(self, kind: Kind, reduce: Callable[[Json], T], name_label: str) -> Mirror[T]:
        """For very large objects, which are read in slices by a label that holds each one's name."""
        key = (kind, reduce, name_label)
        if key not in self._mirrors:
            self._mirrors[key] = Mirror(self.client, kind, reduce, {}, name_label)
        return self._mirrors[key]

    def objects(self, kind: Kind, **where: str | bool | None) -> Mirror[Json]:
        return self.view(kind, _whole, **where)

    def wait(self, seconds: float) -> None:
        """Return when something has changed, or after `seconds`."""
        for key in self._mirrors.keys() - self._following:
            self._following.add(key)
            threading.Thread(target=self._follow, args=(self._mirrors[key],), daemon=True).start()
        try:
            update = self._updates.get(timeout=max(seconds, 0))
            time.sleep(0.02)  # Changes come in bursts.
            while True:
                if isinstance(update, Exception):
                    raise update
                mirror, uid, value = update
                mirror.update(uid, value)
                update = self._updates.get_nowait()
        except queue.Empty:
            return

    def until(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            self.wait(min(1, deadline - time.monotonic()))
        return True

    def _follow(self, mirror: Mirror[Any]) -> None:
        try:
            mirror.follow(lambda uid, value: self._updates.put((mirror, uid, value)), self._closed)
        except Exception as error:
            self._updates.put(error)
