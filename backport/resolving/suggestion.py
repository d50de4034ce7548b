"""Tries the rules on each conflicted file, and builds the tree that they lead to."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from backport.git.merge_tree import Merge, Span, tree_with
from backport.git.repository import Repository
from backport.resolving import sanity_checks
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import NoRuleError, Proposal
from backport.resolving.earlier_picks import EarlierPick
from backport.resolving.earlier_picks import earlier_picks as earlier_picks
from backport.resolving.rules import dispatch
from backport_evidence.model.backport import Confidence
from backport_validators.system.git_trees import TreeEntry

Proposer = Callable[[str], Proposal]
_MOST_EARLIER = 3


class Resolution(NamedTuple):
    rule: str
    confidence: Confidence
    left_out: tuple[str, ...] = ()  # a sentence for each part of either side that the result lacks
    elsewhere: tuple[str, ...] = ()  # the other paths that it writes


class Suggestion(NamedTuple):
    tree: str  # an unresolved file is as git left it
    resolved: dict[str, Resolution]
    unresolved: dict[str, str]  # a sentence that says why
    remarks: tuple[str, ...] = ()  # where the resolver failed

    @property
    def complete(self) -> bool:
        return not self.unresolved


def suggest(
    repository: Repository,
    span: Span,
    onto: str,
    merge: Merge,
    *,
    resolver: str | None = None,
    earlier: Sequence[str] = (),
) -> Suggestion:
    """Reads no HEAD, index or work tree, and writes only objects. `earlier` are other picks of the same commit."""
    git = repository.git
    scene = ConflictContext(git, span, onto, merge)
    reusers = [EarlierPick(repository, scene, commit).propose for commit in earlier[:_MOST_EARLIER]]
    asker = _asker(scene, resolver) if resolver else None
    resolved, unresolved, remarks = {}, {}, []
    # A file that the release lacks comes last, since its code may be in one of the others.
    for path in sorted(merge.stages, key=lambda path: "2" not in merge.stages[path]):
        proposal, why = _first_sound(scene, path, reusers)
        if asker and not proposal and merge.stages[path].keys() >= {"2", "3"}:
            proposal, why = _first_sound(scene, path, [asker])
            remarks += [] if proposal else [f"The resolver did not resolve {path}. {why}"]
        if not proposal:
            proposal, why = _first_sound(scene, path, [partial(dispatch.propose, scene)])
        if not proposal:
            unresolved[path] = why
            continue
        scene.written |= proposal.files
        elsewhere = tuple(other for other in proposal.files if other != path)
        resolved[path] = Resolution(proposal.rule, "high" if proposal.sure else "low", proposal.left_out, elsewhere)
    entries = {
        path: file and TreeEntry(file.mode, git.text("hash-object", "-w", "--stdin", stdin=file.text))
        for path, file in scene.written.items()
    }
    return Suggestion(tree_with(git, merge.tree, entries), resolved, unresolved, tuple(remarks))


def _asker(scene: ConflictContext, command: str) -> Proposer:
    from backport.resolving.external_command import ExternalResolver

    return ExternalResolver(scene, command).propose


def _first_sound(scene: ConflictContext, path: str, proposers: Sequence[Proposer]) -> tuple[Proposal | None, str]:
    """The first proposal that the guards let through, or why the last one failed."""
    why = ""
    for propose in proposers:
        try:
            proposal = propose(path)
            for each, file in proposal.files.items():
                if file:
                    sanity_checks.check(scene, each, file)
        except NoRuleError as error:
            why = str(error)
        else:
            return proposal, ""
    return None, why
