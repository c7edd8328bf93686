#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: removal
short_description: Remove everything that this collection installed
description:
  - Removes our objects while their operators still run, then the operators, then our namespaces that hold nothing else.
  - CRDs stay, since deleting one deletes everyone's objects of that kind. So does a component that someone else's
    object depends on, and the quarantine of a node.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
  - gpuready.cluster.options.guard
"""

EXAMPLES = r"""
- name: Remove what is ours
  gpuready.cluster.removal:
"""

RETURN = r"""
kept:
  description: What of ours stays, and why.
  returned: success
  type: list
  elements: str
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._install.cluster import open_cluster
from ..module_utils._install.guard import GUARD_SPEC, guarded
from ..module_utils._install.site import SITE_SPEC, Site
from ..module_utils._kube.connection import Access
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._site.removal import uninstall

ARGUMENT_SPEC = {**CONNECTION_SPEC, **SITE_SPEC, **GUARD_SPEC}


def run(params: Params, task: Task) -> Result:
    site = Site.from_params(params)
    with open_cluster(Access.from_params(params)) as cluster:
        return guarded(cluster, task, lambda own: uninstall(cluster, own, site), params["allow_disruption"])


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
