"""Prove that this job's nodes can train, or name the one at fault.

Start it with srun or torchrun, or as an init container. It exits with 0 on a pass, 1 on a fault, and 2 where it could
not finish.
"""

from __future__ import annotations

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import member
from by_hand import adopt_slurm, argument_parser
from place import meeting_point, own_place, slurm_nodes


def run_agent(patience: str) -> None:
    import agent
    import rank  # noqa: F401  This imports torch, while rank 0 still waits for the others.

    # Byte by byte, since what follows the name is the agent's to read.
    name = b"".join(iter(lambda: os.read(0, 1) or sys.exit(), b"\n"))
    agent.main(name.decode(), patience)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--report-dir", default="reports", help="where rank 0 writes the reports")
    parser.add_argument("--step-timeout", type=float, help="seconds after which one step counts as hung")
    parser.add_argument("--min-pair-busbw", type=float, help="the least GB/s for a pair of nodes")
    parser.add_argument("--waive", action="append", metavar="CAUSE", help="report this cause as a hint")
    parser.add_argument("--port", type=int, help="where rank 0 listens; default: MASTER_PORT + 1")
    options = parser.parse_args()
    adopt_slurm()
    place, point = own_place(os.environ), meeting_point(os.environ, options.port)
    if place.rank == 0:
        # Only rank 0 needs the planner, and loading it takes a moment.
        from rank0_main import lead
        from socket_launcher import SocketLauncher

        from plugins.module_utils._probe.runner import allow_many_files

        allow_many_files()
        try:
            launcher = SocketLauncher(place, point[1], slurm_nodes(os.environ))
        except OSError as error:
            sys.exit(f"ddp_probe: cannot listen on port {point[1]}: {error.strerror}. Choose another with --port.")
        # A pod's own name may not resolve while its init container runs.
        own = ThreadPoolExecutor(1).submit(member.take_part, ("127.0.0.1", point[1]), place, options.timeout_sec)
        try:
            lead(launcher, options)
        finally:
            launcher.dismiss(member.INCONCLUSIVE, "FAILED: rank 0 was stopped.")
        status, message = own.result()
    else:
        status, message = member.take_part(point, place, options.timeout_sec)
    sys.stdout.write(f"[ddp_probe rank {place.rank}] {message}\n")
    sys.stdout.flush()
    time.sleep(options.sleep_sec)
    return status


if __name__ == "__main__":
    if sys.argv[1:2] == ["--agent"]:
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        run_agent(sys.argv[2])
    sys.exit(main())
