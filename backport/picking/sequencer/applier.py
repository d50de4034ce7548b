"""The Applier protocol, which is all that differs between `cherry-pick` and `plan`."""

from typing import Protocol

from backport.git.merge_tree import Merge
from backport.picking.worktree.files import FileModes
from backport_evidence.model.backport import Step


class Applier(Protocol):
    def apply(self, step: Step, written: FileModes) -> str | Merge | None:
        """Picks the step onto the batch's head. Returns the new commit, the conflict, or None if nothing changed."""

    def reword(self, step: Step, commit: str) -> str:
        """Brings the record in the newest commit up to date, and returns that commit's new id."""

    def take_suggestions(self, step: Step, merge: Merge, tree: str) -> None:
        """Settles a conflict with the suggested `tree`, which no person has reviewed."""

    def stop(self, step: Step, merge: Merge, tree: str) -> None:
        """Deals with a conflict that needs a person. `tree` is its likeliest resolution."""
