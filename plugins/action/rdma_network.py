from __future__ import annotations

from ..modules import rdma_network
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = rdma_network
