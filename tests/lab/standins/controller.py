"""One controller plays every operator. Each acts only while a pod of its Helm release is running."""

import contextlib
import threading
import time
import traceback

import urllib3

from ..api import Api
from ..layout import STATE
from . import amd, nfd
from .cluster import COLLECTIONS, Cluster

# The labels of an operator's pod, and what it does.
OPERATORS = [
    ({"app.kubernetes.io/name": "node-feature-discovery", "role": "master"}, nfd.reconcile),
    ({"app.kubernetes.io/part-of": "amd-gpu", "control-plane": "controller-manager"}, amd.reconcile),
]
# Hardware changes raise no event.
RESCAN_SECONDS = 2


def main():
    api, changed = Api(), threading.Event()
    for path in COLLECTIONS.values():
        threading.Thread(target=_watch, args=(api, path, changed), daemon=True).start()
    while True:
        changed.wait(RESCAN_SECONDS)
        time.sleep(0.2)
        changed.clear()
        try:
            _reconcile(Cluster(api))
        except Exception:
            traceback.print_exc()


def _reconcile(cluster):
    for selector, reconcile in OPERATORS:
        # The file lets a vendor's real operator take a stand-in's place.
        if not (STATE / f"without-{reconcile.__module__.rpartition('.')[2]}").exists():
            for pod in cluster.running(selector)[:1]:
                reconcile(cluster, pod)
    amd.run_operands(cluster)


def _watch(api, path, changed):
    while True:
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            for _ in api.changes(path):
                changed.set()
        time.sleep(1)
