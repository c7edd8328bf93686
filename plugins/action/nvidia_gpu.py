from __future__ import annotations

from ..modules import nvidia_gpu
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = nvidia_gpu
