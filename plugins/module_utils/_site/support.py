"""A support bundle, by `oc adm inspect`."""

from __future__ import annotations

import os
import shutil
import tempfile
import time

from ansible.module_utils.basic import missing_required_lib

from .._base.task import Change, Error, Task
from .._install.census import census
from .._install.components import COMPONENTS
from .._kube.client import Client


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
    present = census(client)
    namespaces = sorted({f"ns/{item['namespace']}" for item in present.values()} - {"ns/kube-system"})
    kinds = [kind.crd for name in present for kind in COMPONENTS[name].kinds if client.serves(kind)]
    os.makedirs(folder, mode=0o700)
    with tempfile.TemporaryDirectory(prefix="gpuready-") as private:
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
