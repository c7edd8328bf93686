"""Running the probe with the launcher that `ddp_probe_launcher` names."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..._base.task import Task
from ..._kube.client import connect
from ..report.schema import Report
from ..runner import ProbeRunner
from .base import Launcher, NodeSelection
from .kubernetes.launcher import KubernetesLauncher
from .local import LocalLauncher
from .partners import keep_named_and_partners
from .settings import Settings
from .slurm.launcher import SlurmLauncher
from .ssh import SshLauncher


@contextlib.contextmanager
def _open_launcher(settings: Settings, task: Task) -> Iterator[Launcher]:
    if settings.launcher == "kubernetes":
        with connect(settings.kubernetes.access) as client:
            yield KubernetesLauncher(client, task, settings)
    elif settings.launcher == "slurm":
        yield SlurmLauncher(task, settings)
    elif settings.launcher == "ssh":
        yield SshLauncher(settings)
    else:
        yield LocalLauncher(settings)


def run_probe(settings: Settings, task: Task) -> Report:
    def narrow(selection: NodeSelection) -> None:
        if settings.partners:
            keep_named_and_partners(selection, settings.nodes, settings.partners)

    return ProbeRunner(settings, task, _open_launcher(settings, task), narrow).run()
