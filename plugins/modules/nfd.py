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
  - gpuready.cluster.options.guard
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

from ..module_utils._base.shipped import run_module
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._install.provider import RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._nfd.component import COMPONENT

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    "wait": {"type": "bool", "default": True},
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
