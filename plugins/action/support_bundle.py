from __future__ import annotations

from ..modules import support_bundle
from ..plugin_utils._runner import Runner


class ActionModule(Runner):
    module = support_bundle
