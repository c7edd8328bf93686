"""Which parts of a playbook `--tags` and `--skip-tags` let run."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..module_utils._base.task import Error
from ..module_utils._base.text import did_you_mean, listing, nearest
from ._arguments import Variables

_BUILT_IN = {"all", "always", "tagged", "untagged", "never"}


class Tags:
    def __init__(self, variables: Variables, task_tags: Iterable[str]) -> None:
        self._only = set(variables.get("ansible_run_tags", ["all"]))
        self._skipped = set(variables.get("ansible_skip_tags", []))
        # Those that an importing playbook gave to every task.
        self._inherited = set(task_tags) - {"always"}

    def allow(self, *own: str) -> bool:
        """Whether a task with these tags of its own runs."""
        tags = {*own, *self._inherited}
        tags |= {"all", "tagged" if tags else "untagged"}
        return bool(tags & self._only) and not tags & self._skipped

    def require_work(self, playbook_tags: Collection[str]) -> None:
        """Ansible exits with 0 when the tags select nothing, and that would look like a pass."""
        unknown = sorted((self._only | self._skipped) - _BUILT_IN - self._inherited - set(playbook_tags))
        for tag in unknown:
            part_of = [name for name in playbook_tags if tag in name.split("_") and tag != "gpu"]
            if part_of or nearest(tag, playbook_tags, cutoff=0.8):
                raise Error(f"This playbook has no tag {tag}.{did_you_mean(next(iter(part_of), tag), playbook_tags)}")
        works = any(map(self.allow, playbook_tags)) if playbook_tags else self.allow()
        if not works and self._only != {"always"}:
            raise Error(
                f"The tags leave this playbook nothing to do. Its tags are: {listing(playbook_tags) or 'none'}."
            )
