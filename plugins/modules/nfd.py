#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nfd
short_description: Install Node Feature Discovery once for the whole cluster
description:
  - Installs NFD with the settings that AMD's and NVIDIA's operators need, and waits until it has scanned the nodes.
  - An NFD that someone else installed is used as it is.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
  - gpuready.cluster.options.release
options:
  wait:
    description: Wait until the nodes are scanned. Detection depends on that.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Install NFD
  gpuready.cluster.nfd:

- name: Move NFD to another version
  gpuready.cluster.nfd:
    version: 0.18.3
"""

RETURN = r"""
nfd:
  description: Its C(owner), C(namespace) and C(version). The owner is V(gpuready) if it is ours.
  returned: success
  type: dict
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""

from ..module_utils._base.findings import describe
from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Json, Task
from ..module_utils._install import nfd
from ..module_utils._install.components import NFD
from ..module_utils._install.installer import Installer
from ..module_utils._install.provider import RELEASE_SPEC, Request
from ..module_utils._install.site import SITE_SPEC, Site
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import CONNECTION_SPEC
from ..module_utils._kube.obstacles import settle
from ..module_utils._kube.watch import Watcher
from ..module_utils._ready.nfd import obstacles

ARGUMENT_SPEC = {**CONNECTION_SPEC, **SITE_SPEC, **RELEASE_SPEC, "wait": {"type": "bool", "default": True}}


def parse(params: Json) -> tuple[Site, Request]:
    nfd.check_values(params["values"])
    return Site.from_params(params), Request.from_params(params, NFD, "nfd")


def run(params: Json, task: Task) -> Json:
    site, request = parse(params)
    with connect(params) as client, Watcher(client) as watcher:
        installed = nfd.install(Installer(client, task, site), request)
        if params["wait"] and not task.check and (findings := settle(watcher, task, obstacles, site.timeout)):
            task.warn(f"NFD cannot scan every node:\n{describe(finding.as_json() for finding in findings)}")
    return {"nfd": installed.as_json()}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
