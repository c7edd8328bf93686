from __future__ import annotations

from ..modules import amd_gpu
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = amd_gpu
