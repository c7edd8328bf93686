"""The settings that hold for every addon: the platform, mirrors, pull secrets and the proxy."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .._base.data import merged, nested
from .._base.options import typed
from .._base.task import Error, Json, Params
from .._base.text import words
from .._inventory.distribution import DISTRIBUTIONS
from .addons import Addon

TIMEOUT_SPEC = {"timeout": {"type": "int", "default": 1200}}
IMAGES_SPEC = {
    "image_registry": {"type": "str"},
    "pull_secrets": {"type": "list", "elements": "str", "no_log": False},
}
SITE_SPEC = {
    "distribution": {"type": "str", "choices": DISTRIBUTIONS},
    "chart_repository": {"type": "str"},
    "catalog": {"type": "str"},
    "http_proxy": {"type": "str"},
    "http_no_proxy": {"type": "list", "elements": "str", "default": []},
    **IMAGES_SPEC,
    **TIMEOUT_SPEC,
}
_NEVER_PROXIED = "localhost,127.0.0.1,.svc,.cluster.local,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
_PLACED_NAME = re.compile(r"([a-z0-9-]+/)?[a-z0-9.-]+")


@dataclass(frozen=True)
class Images:
    registry: str | None
    # Each is `name`, or `namespace/name` to have it copied to where it is needed.
    pull_secrets: list[str]
    pull_secrets_given: bool

    @classmethod
    def from_params(cls, params: Params) -> Images:
        registry = (params["image_registry"] or "").strip().rstrip("/")
        if registry and not re.fullmatch(r"[\w.-]+(:\d+)?(/[\w.-]+)*", registry):
            raise Error("gpuready_image_registry must be a host and an optional path, such as mirror.example/gpu.")
        secrets = words(params["pull_secrets"])
        if not all(map(_PLACED_NAME.fullmatch, secrets)):
            raise Error("gpuready_pull_secrets takes the names of Secrets, each as name or namespace/name.")
        return cls(registry or None, secrets, params["pull_secrets"] is not None)

    def at(self, upstream: str) -> str:
        """Where an image is: the mirror takes the place of the registry, and the path stays."""
        return "/".join([self.registry, *upstream.split("/")[1:]]) if self.registry else upstream

    @property
    def secret_names(self) -> list[str]:
        return [secret.rpartition("/")[2] for secret in self.pull_secrets]

    @property
    def secret_references(self) -> list[Json]:
        return [{"name": name} for name in self.secret_names]

    def values(self, addon: Addon, version: str) -> Json:
        forms = {
            "names": self.secret_names,
            "references": self.secret_references,
            "first": "".join(self.secret_names[:1]),
        }
        places = {path: self.at(place.format(version=version)) for path, place in addon.images.items() if self.registry}
        secrets = {path: forms[form] for path, form in addon.pull_secrets.items() if self.pull_secrets}
        return merged(*(nested(path, value) for path, value in {**places, **secrets}.items()))


@dataclass(frozen=True)
class Site:
    distribution: str | None
    chart_repository: str | None
    catalog: str | None
    http_proxy: str | None
    http_no_proxy: list[str]
    images: Images
    timeout: int

    @classmethod
    def from_params(cls, params: Params) -> Site:
        if params["timeout"] < 1:
            raise Error("gpuready_timeout must be at least 1 second.")
        if not (params["chart_repository"] or "oci://").startswith(("oci://", "https://", "http://")):
            raise Error("gpuready_chart_repository must start with https://, http:// or oci://.")
        if not (params["http_proxy"] or "http://").startswith(("https://", "http://")):
            raise Error("gpuready_http_proxy must start with http:// or https://.")
        if params["catalog"] and not _PLACED_NAME.fullmatch(params["catalog"]):
            raise Error("gpuready_catalog must name a CatalogSource, as name or namespace/name.")
        return typed(cls, params, images=Images.from_params(params), http_no_proxy=words(params["http_no_proxy"]))

    def proxy_env(self, *unproxied: str) -> dict[str, str]:
        """For the containers that build drivers."""
        if not self.http_proxy:
            return {}
        exceptions = ",".join(words([_NEVER_PROXIED, *self.http_no_proxy, *unproxied]))
        names = {"HTTP_PROXY": self.http_proxy, "HTTPS_PROXY": self.http_proxy, "NO_PROXY": exceptions}
        return {spelt: value for name, value in names.items() for spelt in (name, name.lower())}

    def helm_proxy_env(self) -> dict[str, str]:
        """For `helm pull`, which runs here, so this machine's own exceptions hold too."""
        return self.proxy_env(os.environ.get("NO_PROXY", ""), os.environ.get("no_proxy", ""))


def env_list(variables: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in variables.items()]
