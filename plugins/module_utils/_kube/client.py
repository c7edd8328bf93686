"""The Kubernetes API as plain JSON, with retries and paging."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlencode

from .._base.task import Error, Json
from .connection import PARALLEL_REQUESTS, Access, Connection
from .kinds import KNOWN, Kind, group_path

with contextlib.suppress(ImportError):  # Connection names the missing library.
    import urllib3

T = TypeVar("T")
R = TypeVar("R")
FIELD_MANAGER = "gpuready"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class ApiError(Error):
    """`status` is the HTTP status, or 0 where no answer came."""

    def __init__(self, status: int, message: str) -> None:
        if status == 401:
            message += " Check the credentials."
        # A quota and Pod Security answer 403 too, and no right helps there.
        elif status == 403 and re.search(r'" cannot \w+ (resource|path)', message):
            message += " Give the account that right; see docs/access.md."
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._groups: dict[str, dict[str, Kind]] = {}
        self._answered = False

    def _retries(self) -> urllib3.Retry:
        # Half a minute outlasts an API server's restart. One that never answered is more likely a wrong address.
        return urllib3.Retry(
            total=8,
            connect=None if self._answered else 4,
            other=None if self._answered else 0,
            backoff_factor=0.15,
            status_forcelist=(429, 500, 502, 503, 504),
            allowed_methods=None,
            raise_on_status=False,
        )

    def open(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        body: Any = None,
        headers: Json | None = None,
        retry: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        """Send a request, and return the answer with its body unread."""
        wanted = {key: value for key, value in (query or {}).items() if value not in (None, "")}
        sent = self.connection.headers()
        sent.update({"Accept-Encoding": "gzip", "Content-Type": "application/json", **(headers or {})})
        with self.reaching():
            answer = self.connection.pool.request(
                method,
                self.connection.host + path + (f"?{urlencode(wanted)}" if wanted else ""),
                body=None if body is None else json.dumps(body).encode(),
                headers=sent,
                retries=retry and self._retries(),
                timeout=urllib3.Timeout(connect=10, read=90),
                preload_content=False,
            )
            self._answered = True
            if answer.status >= 300:
                raise ApiError(answer.status, f"The API server refused {method} {path}: {_reason(answer)}.")
        return answer

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", error)
            raise ApiError(0, f"Cannot reach the API server at {self.connection.host}: {reason}") from None

    def request(self, method: str, path: str, query: Json | None = None, body: Any = None, **headers: str) -> Json:
        """The answer, or {} where there is no such object or kind."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        try:
            with self.reaching():
                return self._read(
                    lambda: self.open(method, path, query, body, named), tries=3 if method == "GET" else 1
                )
        except ApiError as error:
            if error.status == 404 and method in ("GET", "DELETE"):
                return {}
            raise

    def _read(self, send: Callable[[], urllib3.BaseHTTPResponse], tries: int) -> Json:
        """`open` retries until the headers arrive. A server that dies after that breaks the body off."""
        try:
            return json.loads(send().data)
        except (urllib3.exceptions.ProtocolError, urllib3.exceptions.SSLError):
            if tries == 1:
                raise
            return self._read(send, tries - 1)

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Json:
        return self.request("GET", kind.path(namespace, name))

    def pages(
        self,
        kind: Kind,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        limit: int = 500,
    ) -> Iterator[Json]:
        query = {"limit": limit, "labelSelector": labels, "fieldSelector": fields}
        accept = _METADATA_ONLY if metadata_only else "application/json"
        while page := self.request("GET", kind.path(namespace), query, Accept=accept):
            page["items"] = page["items"] or []
            for item in page["items"]:
                item.update(apiVersion=kind.api_version, kind=kind.name)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def items(self, kind: Kind, namespace: str | None = None, **filters: Any) -> Iterator[Json]:
        """Objects a page at a time, so that a large cluster is never in memory whole."""
        for page in self.pages(kind, namespace, **filters):
            yield from page["items"]

    def create(self, item: Json) -> Json:
        return self.request("POST", self._kind(item).path(item["metadata"].get("namespace")), body=item)

    def apply(self, item: Json, dry_run: bool = False, manager: str = FIELD_MANAGER) -> Json:
        query = {
            "fieldManager": manager,
            "force": "true",
            "fieldValidation": "Strict",
            "dryRun": "All" if dry_run else None,
        }
        return self.request("PATCH", self.path(item), query, item, Content_Type="application/apply-patch+yaml")

    def merge(self, item: Json, patch: Json, manager: str | None = None) -> Json:
        return self.request(
            "PATCH", self.path(item), {"fieldManager": manager}, patch, Content_Type="application/merge-patch+json"
        )

    def delete(self, item: Json) -> None:
        self.request("DELETE", self.path(item))

    def path(self, item: Json) -> str:
        return self._kind(item).path(item["metadata"].get("namespace"), item["metadata"]["name"])

    def _kind(self, item: Json) -> Kind:
        kind = self.kind(item["apiVersion"], item["kind"])
        if not kind:
            raise ApiError(404, f"The cluster has no kind {item['kind']} in {item['apiVersion']}.")
        return kind

    def kind(self, api_version: str, name: str) -> Kind | None:
        if (api_version, name) not in KNOWN and name not in self._groups.get(api_version, {}):
            self._groups[api_version] = self._discover(api_version)
        return KNOWN.get((api_version, name)) or self._groups[api_version].get(name)

    def serves(self, kind: Kind) -> bool:
        if kind.name not in self._groups.get(kind.api_version, {}):
            self._groups[kind.api_version] = self._discover(kind.api_version)
        return kind.name in self._groups[kind.api_version]

    def first_served(self, *kinds: Kind) -> Kind | None:
        return next((self._groups[kind.api_version][kind.name] for kind in kinds if self.serves(kind)), None)

    def namespaced_kinds(self) -> list[Kind]:
        """Every kind that a namespace can hold and that can be listed."""
        groups = [group["preferredVersion"]["groupVersion"] for group in self.request("GET", "/apis")["groups"]]
        # Metrics are not objects, and their servers may just have been removed.
        found = in_parallel(self._discover, ["v1", *(group for group in groups if "metrics.k8s.io" not in group)])
        return [kind for group in found for kind in group.values() if kind.namespaced]

    def items_if_allowed(self, kind: Kind, namespace: str | None = None, **filters: Any) -> list[Json]:
        """For what is only nice to know."""
        try:
            return list(self.items(kind, namespace, **filters))
        except ApiError as error:
            if error.status != 403:
                raise
            return []

    def _discover(self, api_version: str) -> dict[str, Kind]:
        return {
            entry["kind"]: Kind(api_version, entry["kind"], entry["name"], entry["namespaced"])
            for entry in self.request("GET", group_path(api_version)).get("resources", [])
            if "/" not in entry["name"] and "list" in entry["verbs"]
        }


def _reason(answer: urllib3.BaseHTTPResponse) -> str:
    text = answer.data.decode(errors="replace")
    try:
        return str(json.loads(text)["message"]).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return f"{answer.status} {text.strip()[:300]}"


def in_parallel(function: Callable[[T], R], items: Iterable[T], width: int = PARALLEL_REQUESTS) -> list[R]:
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(width)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def connect(access: Access) -> Iterator[Client]:
    with contextlib.closing(Connection(access)) as connection:
        yield Client(connection)
