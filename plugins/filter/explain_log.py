# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: explain_log
short_description: Name the transports and faults in an NCCL, RCCL, gloo or torchrun log
description:
  - Gives each fault's likely causes in order, with the line that shows it and the fix. A healthy log has no findings.
  - For large files use M(gpuready.cluster.log_info), which does not hold them in memory.
author:
  - The gpuready.cluster maintainers (!UNKNOWN)
options:
  _input:
    description: The log's text, or a list of its lines.
    type: raw
    required: true
"""

EXAMPLES = r"""
causes: "{{ (job.stdout | gpuready.cluster.explain_log).findings | map(attribute='cause') }}"
"""

RETURN = r"""
_value:
  description: C(culprit), C(findings), C(hints), C(transports) and more, as M(gpuready.cluster.log_info) returns them.
  type: dict
"""

from collections.abc import Callable, Sequence

from ansible.errors import AnsibleFilterError

from ..module_utils._diagnose.diagnosis import diagnose_text
from ..module_utils._diagnose.document import Diagnosis


def explain_log(log: object) -> Diagnosis:
    lines = [log] if isinstance(log, str) else log
    if not isinstance(lines, Sequence) or not all(isinstance(line, str) for line in lines):
        raise AnsibleFilterError(f"explain_log takes a log's text or a list of its lines, not {type(log).__name__}.")
    return diagnose_text("\n".join(lines))


class FilterModule:
    def filters(self) -> dict[str, Callable[[object], Diagnosis]]:
        return {"explain_log": explain_log}
