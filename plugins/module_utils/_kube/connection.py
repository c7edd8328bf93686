"""Credentials and sockets. The `kubernetes` package changes its API often, so only this file imports it."""

from __future__ import annotations

import json
import os
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from .._base.options import typed
from .._base.task import Error, Json, Params
from .._base.text import missing_library

try:
    import urllib3
    import websocket
    from kubernetes import config as loaders
    from kubernetes.client import Configuration, rest
    from urllib3._collections import HTTPHeaderDict  # Public only from urllib3 2, which kubernetes 28 excludes.
except ImportError:
    HAS_KUBERNETES = False
else:
    HAS_KUBERNETES = True


_OVERRIDES = {
    "host": "host",
    "validate_certs": "verify_ssl",
    "ca_cert": "ssl_ca_cert",
    "client_cert": "cert_file",
    "client_key": "key_file",
    "proxy": "proxy",
    "no_proxy": "no_proxy",
}
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PARALLEL_REQUESTS = 16


@dataclass(frozen=True)
class Access:
    """The options of CONNECTION_SPEC."""

    kubeconfig: str | None = None
    context: str | None = None
    host: str | None = None
    api_key: str | None = field(default=None, repr=False)
    validate_certs: bool | None = None
    ca_cert: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    proxy: str | None = None
    no_proxy: str | None = None
    impersonate_user: str | None = None
    impersonate_groups: list[str] | None = None

    @classmethod
    def from_params(cls, params: Params) -> Access:
        return typed(cls, params)


class Connection:
    def __init__(self, access: Access) -> None:
        if not HAS_KUBERNETES:
            raise Error(missing_library("kubernetes"))
        self._access = access
        # The loader writes embedded keys to files. Left to itself, it removes them in `atexit`, which no worker
        # reaches.
        self._keys = tempfile.TemporaryDirectory(prefix="gpuready-")
        self._context: Json = {}
        self._config = Configuration()
        self.default_namespace: Callable[[], str] = lambda: "default"
        try:
            self._load()
        except Exception as error:  # The loaders let anything through. YAML's own text could quote a credential.
            self.close()
            reason = error if isinstance(error, (loaders.ConfigException, OSError)) else type(error).__name__
            raise Error(f"Cannot load the cluster's credentials: {reason}") from None
        self.host: str = self._config.host.rstrip("/")
        self._config.connection_pool_maxsize = 2 * PARALLEL_REQUESTS
        self.pool = rest.RESTClientObject(self._config).pool_manager
        if not self._config.verify_ssl:
            urllib3.disable_warnings()

    def _load(self) -> None:
        access, config = self._access, self._config
        named = access.kubeconfig or os.environ.get("KUBECONFIG")
        path = named or os.path.expanduser("~/.kube/config")
        complete = access.host and (access.api_key or access.client_cert)
        if access.kubeconfig or access.context or (not complete and (named or os.path.exists(path))):
            if not any(map(os.path.exists, path.split(os.pathsep))):
                raise OSError(f"the kubeconfig {path} does not exist.")
            loader = loaders.kube_config.KubeConfigLoader(
                loaders.kube_config.KubeConfigMerger(path).config,
                access.context,
                config_base_path=None,
                temp_file_path=self._keys.name,
            )
            loader.load_and_set(config)
            self._context = loader.current_context
            self.default_namespace = lambda: self._context["context"].get("namespace", "default")
        elif not complete and "KUBERNETES_SERVICE_HOST" in os.environ:
            loaders.load_incluster_config(config)
            self.default_namespace = lambda: (_SERVICE_ACCOUNT / "namespace").read_text().strip()
        elif not complete:
            raise OSError("found none. Set KUBECONFIG, or K8S_AUTH_HOST and K8S_AUTH_API_KEY.")
        # The hook that renews a token also resets every other setting, so it gets a copy of its own.
        self._renewing = Configuration()
        vars(self._renewing).update(vars(config))
        for option, attribute in _OVERRIDES.items():
            if getattr(access, option) not in (None, ""):
                setattr(config, attribute, getattr(access, option))
        for attribute in ("ssl_ca_cert", "cert_file", "key_file"):
            if getattr(config, attribute):
                setattr(config, attribute, str(Path(getattr(config, attribute)).resolve(strict=True)))

    def _authorization(self) -> str | None:
        if self._access.api_key:
            return f"Bearer {self._access.api_key.strip()}"
        return next((setting["value"] for setting in self._renewing.auth_settings().values()), None)

    def headers(self) -> HTTPHeaderDict:
        single = {"Authorization": self._authorization(), "Impersonate-User": self._access.impersonate_user}
        headers = HTTPHeaderDict({name: value for name, value in single.items() if value})
        for group in self._access.impersonate_groups or ():
            headers.add("Impersonate-Group", group)
        return headers

    def open_websocket(self, path: str) -> websocket.WebSocket:
        config = self._config
        context = ssl.create_default_context(cafile=config.ssl_ca_cert)
        if not config.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file)
        proxy = urlsplit(config.proxy if isinstance(self.pool, urllib3.ProxyManager) else "")
        try:
            return websocket.create_connection(
                self.host.replace("http", "ws", 1) + path,
                timeout=30,
                header=[f"{name}: {value}" for name, value in self.headers().iteritems()],
                subprotocols=["v4.channel.k8s.io"],
                sslopt={"context": context, "server_hostname": config.tls_server_name},
                http_proxy_host=proxy.hostname,
                http_proxy_port=proxy.port,
                http_proxy_auth=(proxy.username, proxy.password) if proxy.username else None,
                http_no_proxy=None if proxy.hostname else ["*"],
            )
        except websocket.WebSocketBadStatusException as error:
            raise Error(f"{error.status_code} {(error.resp_body or b'').decode(errors='replace')}") from None
        except (websocket.WebSocketException, OSError) as error:
            raise Error(str(error)) from None

    def write_kubeconfig(self, folder: str, with_token: bool = False) -> dict[str, str]:
        """Give a program this connection. Return its environment, from which Helm takes the token."""
        config = self._config
        cluster = {
            "server": self.host,
            "certificate-authority": config.ssl_ca_cert if config.verify_ssl else None,
            "insecure-skip-tls-verify": not config.verify_ssl,
            "tls-server-name": config.tls_server_name,
            "proxy-url": config.proxy if isinstance(self.pool, urllib3.ProxyManager) else None,
        }
        token = (self._authorization() or "").partition(" ")[2].strip()
        user = {
            "token": token if with_token else None,
            "client-certificate": config.cert_file,
            "client-key": config.key_file,
            "as": self._access.impersonate_user,
            "as-groups": self._access.impersonate_groups,
        }
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            json.dump(
                {
                    "clusters": [{"name": "it", "cluster": cluster}],
                    "users": [{"name": "it", "user": user}],
                    "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                    "current-context": "it",
                },
                file,
            )
        return {"KUBECONFIG": file.name, "HELM_KUBETOKEN": token}

    @property
    def cluster_name(self) -> str:
        """The API server's address, and the kubeconfig's context if that is what led there."""
        if self._context and not self._access.host:
            return f"{self._context['name']} at {self.host}"
        return self.host

    def close(self) -> None:
        self._keys.cleanup()
