from __future__ import annotations

from ..modules import cluster_info
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = cluster_info
