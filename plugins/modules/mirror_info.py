#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mirror_info
short_description: List the charts and images that a site without internet must mirror
description:
  - Renders each chart and each of our objects as the play's variables would, and lists their images. It needs the
    chart repositories, and no cluster.
  - The NVIDIA and DOCA driver images have one tag for each operating system; add yours to the tag that is listed.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
options:
  vendors:
    description: The vendors to list for. The default is both. Falls back to the variable C(gpuready_vendors).
    type: list
    elements: str
    default: []
  roles:
    description: Internal. The action plugin passes the roles' settings here.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: List what to mirror for NVIDIA
  gpuready.cluster.mirror_info:
    vendors: [nvidia]
    image_registry: mirror.example/gpu
  register: mirror
"""

RETURN = r"""
charts:
  description: Each chart's C(repository), C(name) and C(version).
  returned: success
  type: list
  elements: dict
images:
  description: Each image's C(source), and its C(target) in the mirror.
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._install.site import SITE_SPEC, Site
from ..module_utils._inventory.cards import parse_vendors
from ..module_utils._site.mirror import mirror_list

ARGUMENT_SPEC = {
    **SITE_SPEC,
    "vendors": {"type": "list", "elements": "str", "default": []},
    "roles": {"type": "dict", "default": {}},
}


def run(params: Params, task: Task) -> Result:
    return mirror_list(Site.from_params(params), parse_vendors(params["vendors"]), params["roles"])


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
