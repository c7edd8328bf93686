"""One controller plays every operator. Each acts only while a pod of its release is running."""

import contextlib
import threading
import time
import traceback
from functools import cache

import urllib3

from ..api import Api
from ..layout import STATE, options
from . import adapter, amd, drivers, exporters, network, nfd, nvidia, olm, prometheus
from .cluster import IGNORED, Cluster

# A name, the labels of the operator's pod, and what it does.
OPERATORS = [
    ("nfd", nfd.MASTER, nfd.reconcile),
    ("nfd-operator", nfd.OPERATOR, nfd.reconcile_instances),
    ("amd", amd.OPERATOR, amd.reconcile),
    ("nvidia", nvidia.OPERATOR, nvidia.reconcile),
    ("network", network.OPERATOR, network.reconcile),
    ("prometheus", prometheus.OPERATOR, prometheus.reconcile),
]
# What operands do to the nodes where their pods run.
OPERANDS = [drivers.apply_faults, amd.run_operands, nvidia.run_operands, network.run_operands, exporters.write_pages]
# Hardware changes raise no event.
RESCAN_SECONDS = 2


def main():
    api, changed = Api(), threading.Event()

    threading.Thread(target=adapter.serve, args=(api,), daemon=True).start()

    @cache
    def watch(path):
        threading.Thread(target=_watch, args=(api, path, changed), daemon=True).start()

    while True:
        with _logged():
            _reconcile(Cluster(api, watch))
        changed.wait(RESCAN_SECONDS)
        time.sleep(0.2)
        changed.clear()


@contextlib.contextmanager
def _logged():
    try:
        yield
    except Exception:
        traceback.print_exc()


def _reconcile(cluster):
    for name, selector, reconcile in OPERATORS:
        # The file lets a vendor's real operator take a stand-in's place.
        for pod in () if (STATE / f"without-{name}").exists() else cluster.running(selector)[:1]:
            with _logged():
                reconcile(cluster, pod)
    for act in [*OPERANDS, *[olm.reconcile] * options()["openshift"]]:
        with _logged():
            act(cluster)


def _watch(api, path, changed):
    while True:
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            for __ in api.changes(f"{path}?{IGNORED}"):
                changed.set()
        time.sleep(1)
