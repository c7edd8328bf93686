"""The lab's own small Kubernetes client. The lab shares no code with the product that it tests."""

import json

import urllib3

from .layout import API, STATE, LabError


class Api:
    def __init__(self):
        token = (STATE / "tokens.csv").read_text().partition(",")[0]
        self.headers = {"Authorization": f"Bearer {token}"}
        self.pool = urllib3.PoolManager(ca_certs=str(STATE / "api.crt"), retries=False, maxsize=16)

    def request(self, method, path, body=None, content_type="application/json"):
        """The answer, or None where there is no such object."""
        headers = {**self.headers, "Content-Type": content_type}
        try:
            answer = self.pool.request(method, API + path, body=body and json.dumps(body), headers=headers, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            raise LabError(str(error)) from error
        if answer.status >= 400 and answer.status != 404:
            raise LabError(f"{method} {path}: {answer.data.decode()}")
        return None if answer.status == 404 else json.loads(answer.data)

    def get(self, path):
        return self.request("GET", path)

    def is_ready(self):
        try:
            return self.pool.request("GET", f"{API}/readyz", headers=self.headers, timeout=30).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def items(self, path):
        return (self.get(path) or {"items": []})["items"]

    def apply(self, path, body):
        return self.request("PATCH", f"{path}?fieldManager=lab&force=true", body, "application/apply-patch+yaml")

    def merge(self, path, body):
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def changes(self, path):
        """Yield whenever something under `path` changes, until the connection ends."""
        answer = self.pool.request("GET", f"{API}{path}&watch=true", headers=self.headers, preload_content=False)
        for __ in answer.stream():
            if answer.status == 200:
                yield
