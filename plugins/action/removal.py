from __future__ import annotations

from ..modules import removal
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = removal
