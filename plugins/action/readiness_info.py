from __future__ import annotations

from ..modules import readiness_info
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = readiness_info
