"""Print the GPUs that this node really has, and the versions that a case would meet."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path


def main() -> None:
    gpus: list[str] = []
    versions = {
        "python": platform.python_version(),
        "kernel": platform.release(),
        "modules": os.environ.get("LOADEDMODULES"),
    }
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        for line in subprocess.run(query, stdout=subprocess.PIPE, text=True, check=False).stdout.splitlines():
            if ", " in line:
                name, __, versions["driver"] = line.rpartition(", ")
                gpus.append(name)
    for path in Path("/sys/class/drm").glob("renderD*/device/product_name"):
        with contextlib.suppress(OSError):
            gpus.append(path.read_text().strip())
            versions["driver"] = Path("/sys/module/amdgpu/version").read_text().strip()
    for package in ("torch", "jax", "tensorflow"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    print(json.dumps({"gpus": gpus, "versions": {key: value for key, value in versions.items() if value}}))


if __name__ == "__main__" and os.environ["SLURM_LOCALID"] == "0":
    main()
