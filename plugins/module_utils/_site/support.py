"""A support bundle, by `oc adm inspect`."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ansible.module_utils.basic import missing_required_lib

from .._base.masking import masked_lines
from .._base.task import Change, Error, Task
from .._kube.client import Client
from .components import ADDONS
from .installed import installed_addons


def collect(client: Client, task: Task, parent: str) -> str:
    try:
        import openshift_client
    except ImportError:
        raise Error(
            missing_required_lib("openshift-client") + " Install it with `pip install openshift-client`."
        ) from None
    if not shutil.which("oc"):
        raise Error("oc is not on PATH. Install OpenShift's command-line tool from your cluster's console.")
    folder = os.path.abspath(os.path.join(parent, time.strftime("support-%Y%m%d-%H%M%S")))
    task.record(Change("create", folder, {}, {}))
    if task.check:
        return folder
    present = installed_addons(client)
    namespaces = sorted({f"ns/{item.namespace}" for item in present.values()} - {"ns/kube-system"})
    kinds = [kind.crd for name in present for kind in ADDONS[name].kinds if client.serves(kind)]
    os.makedirs(folder, mode=0o700)
    with tempfile.TemporaryDirectory(prefix="gpuready-") as private, _masked_afterwards(folder):
        # The library's own token option would put the token on a command line.
        kubeconfig = client.connection.write_kubeconfig(private, with_token=True)["KUBECONFIG"]
        with openshift_client.api_server(kubeconfig_path=kubeconfig):
            for what in filter(None, (namespaces, [",".join(["nodes", *kinds]), "--all-namespaces"])):
                done = openshift_client.invoke("adm", ["inspect", f"--dest-dir={folder}", *what], auto_raise=False)
                if done.status():
                    task.warn(f"oc could not collect everything: {done.err().strip()[-500:]}")
    if not os.path.isdir(os.path.join(folder, "cluster-scoped-resources")):
        raise Error(f"oc collected nothing into {folder}.")
    return folder


@contextlib.contextmanager
def _masked_afterwards(folder: str) -> Iterator[None]:
    """`oc` leaves out only Secrets, and a proxy's password stands in the policies, the pods and their logs."""
    try:
        yield
    finally:
        for path in [path for path in Path(folder).rglob("*") if path.is_file()]:
            copy = path.with_name(f".{path.name}")
            with (
                path.open(encoding="latin-1", newline="") as source,
                copy.open("w", encoding="latin-1", newline="") as target,
            ):
                target.writelines(masked_lines(source))
            copy.replace(path)
