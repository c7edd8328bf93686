"""How a job ends through its own code, its storage or its scheduler."""

from __future__ import annotations

from ..cause import HARDWARE, JOB, SITE, UNKNOWN, Cause

CAUSES = (
    Cause("exception", JOB, "The program raised an exception.", "Read the traceback above that line."),
    Cause(
        "exited",
        JOB,
        "A rank ended by itself, and gave no reason.",
        "Look for an exit or an early end of the data in that rank's code.",
    ),
    Cause(
        "device-assert",
        JOB,
        "An assertion failed in a GPU kernel.",
        "Look for an index out of range, such as a token or a label. Rerun with CUDA_LAUNCH_BLOCKING=1 to find the "
        "call.",
        fix_on_amd=(
            "Look for an index out of range, such as a token or a label. Rerun with AMD_SERIALIZE_KERNEL=3 to find "
            "the call."
        ),
    ),
    Cause(
        "rank-silent",
        UNKNOWN,
        "A rank wrote nothing while the others waited for it or lost it.",
        "It was stuck, stopped or gone. `py-spy dump` shows which while it lives. Probe its node, and look in "
        "`dmesg` there.",
    ),
    Cause(
        "not-a-number",
        UNKNOWN,
        "The loss or the gradients are not finite.",
        "Go back to a checkpoint, and check the learning rate, the precision and the batch. If it always starts on "
        "one GPU, probe that GPU.",
    ),
    Cause(
        "storage-full",
        SITE,
        "A disk or a quota is full.",
        "Free space or raise the quota, and remove the half-written checkpoint.",
    ),
    Cause(
        "storage-error",
        SITE,
        "A file system failed or did not answer.",
        "Check that mount on the node, and its server.",
    ),
    Cause(
        "checkpoint-damaged",
        JOB,
        "A checkpoint cannot be read.",
        "Its writing was probably cut off. Start from the one before it.",
    ),
    Cause(
        "time-limit",
        JOB,
        "The scheduler ended the job at its time limit.",
        "Ask for more time, or save and requeue before the limit.",
    ),
    Cause(
        "preempted",
        SITE,
        "The scheduler gave the job's place to another.",
        "Restart from the last checkpoint, or use a priority that is not preempted.",
    ),
    Cause(
        "cancelled",
        UNKNOWN,
        "Someone cancelled the job.",
        "If it hung before that, diagnose it while it still runs, or shorten its collectives' timeout.",
    ),
    Cause(
        "node-failure",
        HARDWARE,
        "The scheduler lost a node of the job.",
        "Check that node's power, network and kernel log, and probe it before it takes jobs again.",
    ),
)
