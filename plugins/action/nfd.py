from __future__ import annotations

from ..modules import nfd
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = nfd
