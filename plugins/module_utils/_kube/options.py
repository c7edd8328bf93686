"""The connection's options, as kubernetes.core names them."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import env_fallback

from .._base.task import Json


def _option(name: str, kind: str, alias: str = "", **more: Any) -> tuple[str, Json]:
    variables = [f"K8S_AUTH_{word.upper()}" for word in (alias, name) if word]
    return name, {"type": kind, "aliases": [alias] if alias else [], "fallback": (env_fallback, variables), **more}


CONNECTION_SPEC = dict(
    [
        _option("kubeconfig", "path"),
        _option("context", "str"),
        _option("host", "str"),
        _option("api_key", "str", no_log=True),
        _option("validate_certs", "bool", "verify_ssl"),
        _option("ca_cert", "path", "ssl_ca_cert"),
        _option("client_cert", "path", "cert_file"),
        _option("client_key", "path", "key_file"),
        _option("proxy", "str"),
        _option("no_proxy", "str"),
        _option("impersonate_user", "str"),
        _option("impersonate_groups", "list", elements="str"),
    ]
)
