"""One rank of a case: it sets up the rank's environment and becomes the command, with no shell in between."""

from __future__ import annotations

import json
import os
import sys

# The words before the user's own, with the report's path for {}.
_PROFILERS = {
    "nsys": (["nsys", "profile", "--force-overwrite=true", "--output={}"], []),
    "rocprofv3": (["rocprofv3", "--output-directory", "{}"], ["--"]),
}
_DEFAULT_ARGS = {"nsys": ["--trace=cuda,nvtx,osrt"], "rocprofv3": ["--sys-trace"]}


def main(folder: str) -> None:
    with open(os.path.join(folder, "task.json")) as file:
        task = json.load(file)
    env, rank = os.environ, os.environ["SLURM_PROCID"]
    env.update(task["meeting"], RANK=rank, LOCAL_RANK=env["SLURM_LOCALID"], WORLD_SIZE=env["SLURM_STEP_NUM_TASKS"])
    env.update({name: value.replace("{output_dir}", folder) for name, value in task.get("env", {}).items()})
    argv = [word.replace("{output_dir}", folder) for word in task["argv"]]
    if profiler := task.get("profiler"):
        # Profilers keep fixed names under the temporary folder, where ranks and jobs would meet.
        env["TMPDIR"] = env["NSYS_TMPDIR"] = os.path.join(folder, f"scratch-{rank}")
        os.mkdir(env["TMPDIR"])
        before, after = _PROFILERS[profiler]
        report = [word.replace("{}", os.path.join(folder, f"profile-{rank}")) for word in before]
        argv = [*report, *(task["profiler_args"] or _DEFAULT_ARGS[profiler]), *after, *argv]
    try:
        os.chdir(task["workdir"])
        os.execvp(argv[0], argv)
    except OSError as error:
        sys.exit(f"Cannot start {argv[0]} in {task['workdir']}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1])
