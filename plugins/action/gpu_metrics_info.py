from __future__ import annotations

from ..modules import gpu_metrics_info
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = gpu_metrics_info
