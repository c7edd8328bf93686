from __future__ import annotations

import time
from pathlib import Path

from ..module_utils._base.task import Json
from ..module_utils._base.text import listing
from ..module_utils._sweep.settings import parse
from ..modules import slurm_sweep
from ..plugin_utils import _sweep_results as results
from ..plugin_utils._arguments import node_code, validate
from ..plugin_utils._files import retire
from ..plugin_utils._runner import Runner

_MOST_LISTED = 200


class ActionModule(Runner):
    module = slurm_sweep
    _supports_async = False

    def perform(self, args: Json) -> Json:
        params, __ = validate(slurm_sweep, args)
        parse(params)
        queries, folder = results.queries(params), Path(params["report_dir"]).expanduser().absolute()
        if not self._task.check_mode:
            retire(folder, "slurm_sweep", ("json", "csv", "html"))
        result = self._follow(
            {**args, "files": node_code("sweep", *["probe"] * params["probe"])}, params["queue_timeout"]
        )
        if "sweep" not in result:
            return result
        sweep = result.pop("sweep")
        for name in results.add_metrics(sweep, queries):
            self.warn(f"The metric {name} is missing from the JSON of a case that succeeded.")
        results.add_efficiency(sweep, params["time_metric"])
        if self._task.check_mode:
            lines = [f"{case['state']}: {case['argv']}" for case in sweep["cases"][:_MOST_LISTED]]
            self.say("\n".join(f"  {line}" for line in (*lines, f"{len(sweep['cases'])} cases.", *result["scheduler"])))
        else:
            results.write(sweep, folder, params["time_metric"])
            self.say(f"  Reports: {folder}/slurm_sweep.{{json,csv,html}}")
        awaited = ("ok",) if params["wait"] else ("ok", "pending")
        wrong = [case for case in sweep["cases"] if case["state"] not in awaited and not self._task.check_mode]
        lines = [f"  {case['params']}: {case['state']}. {case.get('error', '')}".rstrip() for case in wrong[:20]]
        message = "\n".join([f"Sweep {sweep['name']}: {_told(sweep['counts'])}.", *sweep["problems"], *lines])
        outcome = {"msg": message, "succeeded": not wrong, "ansible_facts": {"slurm_sweep": results.facts_of(sweep)}}
        return {**result, **outcome, **({"failed": True} if wrong and params["fail"] else {})}

    def _follow(self, args: Json, queue_timeout: int) -> Json:
        """Call the module again and again, since a shipped one can say nothing until it ends."""
        result, said, moved = super().perform(args), "", time.monotonic()
        changes = result.get("changes", [])
        while result.get("busy"):
            jobs = listing(
                f"job {job['id']} is {job['state'].lower()}" + f" ({job['reason']})" * (job["reason"] != "None")
                for job in result["jobs"]
            )
            line = f"  {_told(result['counts'])}; {jobs}" if jobs else said
            if line != said:
                self.say(said := line)
            if any(job["state"] != "PENDING" for job in result["jobs"]):
                moved = time.monotonic()
            patient = time.monotonic() - moved < queue_timeout
            result = super().perform({**args, "follow_up": True, "wait": patient})
            changes += result.get("changes", [])
            if not patient and "sweep" in result:
                result["sweep"]["problems"].append(f"Gave up waiting after {queue_timeout} s: {jobs}. A rerun goes on.")
        return {**result, "changed": bool(changes), "changes": changes}


def _told(counts: Json) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items())
