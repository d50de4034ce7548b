"""Asks the resolvers about each conflicted file, and builds the tree that their proposals lead to."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from backport.git.merge_tree import Merge, Span, tree_with
from backport.git.repository import Repository
from backport.resolving import sanity_checks
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import NoRuleError, Resolver
from backport.resolving.earlier_picks import EarlierPick
from backport.resolving.earlier_picks import earlier_picks as earlier_picks
from backport.resolving.external_command import ExternalResolver
from backport.resolving.rules.dispatch import BuiltinRules
from backport_evidence.model.backport import Confidence
from backport_validators.system.git_trees import TreeEntry

_MOST_EARLIER = 3
_log = logging.getLogger(__name__)


class Resolution(NamedTuple):
    rule: str
    confidence: Confidence
    left_out: tuple[str, ...] = ()  # a sentence for each part of either side that the result lacks
    elsewhere: tuple[str, ...] = ()  # the other paths that it writes


class Suggestion(NamedTuple):
    tree: str  # an unresolved file is as git left it
    resolved: dict[str, Resolution]
    unresolved: dict[str, str]  # a sentence that says why
    remarks: tuple[str, ...] = ()  # a sentence for each file that the external command failed on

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
    unlikely: bool = False,
) -> Suggestion:
    """Resolves each conflicted file of `merge` by the first proposal that passes the sanity checks.

    It tries the `earlier` picks of the same commit, then the shell command `resolver`, then the built-in rules.
    With `unlikely`, it also takes results that are mostly wrong, for a caller that goes on to test them.
    It reads no HEAD, index or work tree, and writes only objects.
    """
    git = repository.git
    context = ConflictContext(git, span, onto, merge)
    resolvers: list[Resolver] = [EarlierPick(repository, context, commit) for commit in earlier[:_MOST_EARLIER]]
    if resolver:
        resolvers.append(ExternalResolver(context, resolver))
    resolvers.append(BuiltinRules(context))
    resolved, unresolved, remarks = {}, {}, []
    # A file that the release lacks comes last, since its code may be in one of the others.
    for path in sorted(merge.stages, key=lambda path: "2" not in merge.stages[path]):
        for candidate in resolvers:
            try:
                if resolution := _resolve(context, candidate, path, unlikely=unlikely):
                    _log.debug("%s is resolved by %s: %s, with %s confidence", path, candidate.name, *resolution[:2])
                    resolved[path] = resolution
                    break
            except NoRuleError as error:
                _log.debug("%s is not resolved by %s: %s", path, candidate.name, error)
                why = str(error)
                if isinstance(candidate, ExternalResolver):
                    remarks.append(f"The resolver did not resolve {path}. {why}")
        else:
            unresolved[path] = why  # The built-in rules come last, and always give a reason.
    # Where one file leaves a choice, maintainers often adapt the others too.
    if unresolved or any(resolution.confidence == "low" for resolution in resolved.values()):
        for path, resolution in resolved.items():
            if resolution.confidence == "high" and resolution.rule != "earlier":
                _log.debug("%s gets low confidence because another file of the pick is in doubt", path)
                resolved[path] = resolution._replace(confidence="low")
    entries = {
        path: TreeEntry(file.mode, git.text("hash-object", "-w", "--stdin", stdin=file.text)) if file else None
        for path, file in context.written.items()
    }
    return Suggestion(tree_with(git, merge.tree, entries), resolved, unresolved, tuple(remarks))


def _resolve(context: ConflictContext, resolver: Resolver, path: str, *, unlikely: bool) -> Resolution | None:
    """Takes a resolver's proposal into the context. Raises NoRuleError if it gives up or fails a sanity check."""
    proposal = resolver.propose(path)
    if proposal is None:
        return None
    sanity_checks.check(context, proposal)
    if proposal.unlikely and not unlikely:
        raise NoRuleError(proposal.unlikely)
    context.written |= proposal.files
    elsewhere = tuple(other for other in proposal.files if other != path)
    return Resolution(proposal.rule, "high" if proposal.sure else "low", proposal.left_out, elsewhere)
