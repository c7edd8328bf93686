from __future__ import annotations

import base64
import time
from pathlib import Path

from ..module_utils._base.task import Params, Result
from ..module_utils._base.text import listing
from ..module_utils._sweep.settings import parse
from ..modules import slurm_sweep
from ..plugin_utils import _archive
from ..plugin_utils import _sweep_results as results
from ..plugin_utils._arguments import node_code, validate
from ..plugin_utils._files import retire
from ..plugin_utils._runner import Runner

_MOST_LISTED = 200


class ActionModule(Runner):
    module = slurm_sweep
    _supports_async = False

    def perform(self, args: Params) -> Result:
        params, __ = validate(slurm_sweep, args)
        settings = parse(params)
        queries, folder = results.queries(settings), Path(settings.report_dir).expanduser().absolute()
        if not self._task.check_mode:
            retire(folder, "slurm_sweep", ("json", "csv", "html"))
        code = node_code("sweep")
        if settings.probe:
            code["<sweep>/ddp_probe.pyz"] = base64.b64encode(_archive.build({})).decode()
        result = self._follow({**args, "files": code}, settings.queue_timeout)
        if "sweep" not in result:
            return result
        sweep = result.pop("sweep")
        for warning in results.add_metrics(sweep, queries):
            self.warn(warning)
        results.add_efficiency(sweep, settings.time_metric)
        if self._task.check_mode:
            lines = [f"{case['state']}: {case['argv']}" for case in sweep["cases"][:_MOST_LISTED]]
            self.say("\n".join(f"  {line}" for line in (*lines, f"{len(sweep['cases'])} cases.", *result["scheduler"])))
        else:
            results.write(sweep, folder, settings.time_metric)
            self.say(f"  Reports: {folder}/slurm_sweep.{{json,csv,html}}")
        awaited = ("ok",) if settings.wait else ("ok", "pending")
        wrong = [case for case in sweep["cases"] if case["state"] not in awaited and not self._task.check_mode]
        lines = [f"  {case['params']}: {case['state']}. {case.get('error', '')}".rstrip() for case in wrong[:20]]
        message = "\n".join(
            [f"Sweep {sweep['name']}: {_counts_in_words(sweep['counts'])}.", *sweep["problems"], *lines]
        )
        outcome = {"msg": message, "succeeded": not wrong, "ansible_facts": {"slurm_sweep": results.facts_of(sweep)}}
        return {**result, **outcome, **({"failed": True} if wrong and settings.fail else {})}

    def _follow(self, args: Params, queue_timeout: int) -> Result:
        """Call the module again and again, since a shipped one can say nothing until it ends."""
        result, said, moved = super().perform(args), "", time.monotonic()
        changes = result.get("changes", [])
        while result.get("busy"):
            jobs = listing(map(_job_in_words, result["jobs"]))
            line = f"  {_counts_in_words(result['counts'])}; {jobs}"
            if jobs and line != said:
                self.say(line)
                said = line
            if any(job["state"] != "PENDING" for job in result["jobs"]):
                moved = time.monotonic()
            patient = time.monotonic() - moved < queue_timeout
            result = super().perform({**args, "follow_up": True, "wait": patient, "retrying": result["retrying"]})
            changes += result.get("changes", [])
            if not patient and "sweep" in result:
                result["sweep"]["problems"].append(f"Gave up waiting after {queue_timeout} s: {jobs}. A rerun goes on.")
        result.pop("retrying", None)
        return {**result, "changed": bool(changes), "changes": changes}


def _counts_in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _job_in_words(job: dict[str, str]) -> str:
    text = f"job {job['id']} is {job['state'].lower()}"
    return text if job["reason"] == "None" else f"{text} ({job['reason']})"
