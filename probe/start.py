"""Starts the agent in a pod, after the image's own set-up and the fabric's.

NVIDIA's images choose their CUDA and NCCL plugin in BASH_ENV, which only bash reads. An image without bash has no such
set-up.
"""

from __future__ import annotations

import os
import shutil
import sys


def main() -> None:
    agent = [sys.executable, os.path.join(os.path.dirname(__file__), "agent.py"), *sys.argv[1:]]
    script = [os.environ.pop("GPUREADY_SETUP", "")]
    # What the user has set goes before what a script sets. A search path is there to be added to.
    for name in os.environ.pop("GPUREADY_KEEP", "").split():
        if name.isidentifier() and name in os.environ and not name.endswith("PATH"):
            os.environ[f"GPUREADY_{name}"] = os.environ[name]
            script.append(f'export {name}="$GPUREADY_{name}"; unset GPUREADY_{name}')
    bash = shutil.which("bash")
    argv = [bash, "-c", "\n".join([*script, 'exec "$@"']), "gpuready", *agent] if bash else agent
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main()
