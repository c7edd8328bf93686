"""Every cause that a finding can have. Findings, waivers, quarantine, labels and docs/causes.md all read this."""

from __future__ import annotations

from .cause_tables import bring_up, jobs, logs, probe, starting

SECTIONS = {
    "Bring-up": bring_up.CAUSES,
    "Starting pods and agents": starting.CAUSES,
    "Probe": probe.CAUSES,
    "Logs": logs.CAUSES,
    "Jobs": jobs.CAUSES,
}
CAUSES = {cause.slug: cause for section in SECTIONS.values() for cause in section}
WAIVABLE = sorted(slug for slug, cause in CAUSES.items() if cause.waivable)


def fix_for(slug: str) -> str:
    return CAUSES[slug].fix
