"""Finds what the source branch did to the changes that a release has, and which of its fixes the release lacks."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import ids_in, numbers_in
from backport.analysis.followups.classify import Followup, OriginalChange
from backport.analysis.followups.divergence import Divergence, is_held
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.search import NEXT_CHANGES
from backport.analysis.followups.title_patterns import is_bump
from backport.analysis.followups.triage import LeftOut, Likelihood, judge_patch, judge_paths
from backport.git.background import map_in_threads
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.text import count
from backport_validators.system.git_trees import Change, is_within


class AffectedChange(NamedTuple):
    """A change on the release, with the follow-ups that the release lacks."""

    change: MergedChange
    carrier: str  # the release's commit; the change itself if the release was cut after it
    doubt: str  # why the release may have only a part of it
    followups: list[Followup]


class MissingFix(NamedTuple):
    change: MergedChange
    kind: str  # as a follow-up's, or "fix"
    of: list[MergedChange]  # what it reverts or follows up
    doubt: str  # if a commit of the release looks like it, why that does not count
    likelihood: Likelihood | None = None  # of a "fix"

    @property
    def is_guess(self) -> bool:
        """Whether it does not call itself a fix, and only looks like one."""
        return self.likelihood is not None and not self.likelihood.says_fix


class Audit(NamedTuple):
    affected: list[AffectedChange]
    missing: list[MissingFix]  # oldest first
    left_out: dict[MergedChange, LeftOut]  # all else that the release lacks
    complete: bool  # False if the clone is shallow, or a branch has too many commits to read

    @property
    def ranked(self) -> list[MissingFix]:
        """The reverts, the follow-ups, and then the other fixes from the likeliest on."""
        following = sorted((fix for fix in self.missing if fix.of), key=lambda fix: fix.kind != "reverted")
        orders = {(fix.likelihood.order, age): fix for age, fix in enumerate(self.missing) if fix.likelihood}
        return following + [orders[order] for order in sorted(orders)]


def audit(
    repository: Repository, source: str, target: str, announce: Callable[[str], None], within: Sequence[str] = ()
) -> Audit:
    """With `within`, only the PRs that change one of these files or folders are reported."""
    branches = Divergence(repository, source, target, announce)
    difference = Change(repository.git, target, source)
    # A file that the source branch has renamed is on the release too.
    on_release = {*difference.base.files, *(path for path, old in difference.written.items() if old)}
    _require_paths(within, {*on_release, *(path for paths in branches.paths.values() for path in paths)})
    wanted = [change for change, paths in branches.paths.items() if not within or _any_within(paths, within)]
    judged = _judge(branches, wanted, on_release)
    affected = _affected(branches, judged, announce)
    kinds: dict[MergedChange, dict[MergedChange, str]] = {}  # for each follow-up, what it is to each affected change
    for pick in affected:
        for followup in pick.followups:
            kinds.setdefault(followup.change, {})[pick.change] = followup.kind
    # The detector is costly, most of all for large changes. What is only counted goes by markers and lines instead.
    listed = [change for change in wanted if change in kinds or isinstance(judged[change], Likelihood)]
    announce(f"Looking for {count(len(listed), 'change')} on the release")
    detections, seem_held = branches.detect(listed), set(branches.seem_held(wanted))
    missing, left_out = [], {}
    for change in wanted:
        found, verdict = detections.get(change), judged[change]
        doubt = found.explanation if found else ""
        if change in kinds:
            kind = "reverted" if "reverted" in kinds[change].values() else "follow-up"
            missing.append(MissingFix(change, kind, list(kinds[change]), doubt))
        elif isinstance(verdict, Likelihood):
            missing += [] if found and found.applied else [MissingFix(change, "fix", [], doubt, verdict)]
        elif change not in seem_held:
            left_out[change] = verdict
    return Audit(affected, missing, left_out, branches.complete)


def _affected(
    branches: Divergence, wanted: Collection[MergedChange], announce: Callable[[str], None]
) -> list[AffectedChange]:
    """Returns the release's changes that lack follow-ups among `wanted`."""
    originals = _original_changes(branches) if wanted else {}
    announce(f"Looking for reverts and follow-ups of {count(len(originals), 'change')}")
    searched = dict(zip(originals, branches.search.find(list(originals.values())), strict=True))
    later = {item.change for found in searched.values() for item in found if item.change in wanted}
    lacking = later - {change for change, found in branches.detect(later).items() if found.applied}
    followups = {change: [item for item in found if item.change in lacking] for change, found in searched.items()}
    followed = [change for change in followups if followups[change]]
    detections = branches.detect(change for change in followed if change in branches.paths)
    affected = []
    for change in followed:
        if change not in branches.paths:  # The release was cut after it.
            affected.append(AffectedChange(change, change.commit.id, "", followups[change]))
        elif (found := detections.get(change)) and is_held(found):
            affected.append(AffectedChange(change, found.commit.id, found.explanation, followups[change]))
    return affected


def _judge(
    branches: Divergence, changes: Sequence[MergedChange], on_release: Collection[str]
) -> dict[MergedChange, LeftOut | Likelihood]:
    ruled_out = {change: why for change in changes if (why := judge_paths(branches.paths[change], on_release))}
    others = [change for change in changes if change not in ruled_out]
    pairs = zip(others, branches.search.patches(others), strict=True)
    verdicts = map_in_threads(lambda pair: judge_patch(branches.repository.git, *pair, on_release), pairs)
    return {**ruled_out, **dict(zip(others, verdicts, strict=True))}


def _any_within(paths: Collection[str], places: Sequence[str]) -> bool:
    return any(is_within(path, place) for path in paths for place in places)


def _require_paths(places: Sequence[str], known: Collection[str]) -> None:
    for place in places:
        if not _any_within(known, [place]):
            hint = f"{did_you_mean(place, known)}--path takes a file or a folder, and no pattern."
            raise RefusedError(f"Neither branch has '{place}'.", hint=hint)


def _original_changes(branches: Divergence) -> dict[MergedChange, OriginalChange]:
    """Returns the changes that the release has, or may have, and whose follow-ups are worth looking for."""
    search = branches.search
    earlier = merged_changes(branches.repository, branches.fork) if branches.fork else []
    numbers = {number for change in search.history for number in numbers_in(change.words) if number != change.pr}
    ids = {commit_id[:7] for change in search.history for commit_id in ids_in(change.words)}

    def is_named(change: MergedChange) -> bool:
        return change.pr in numbers or any(commit.id[:7] in ids for commit in change.commits)

    # From before the release was cut, these are the last few changes and those that a later one names.
    inherited = [*filter(is_named, earlier[:-NEXT_CHANGES]), *earlier[-NEXT_CHANGES:]]
    inherited = [change for change in inherited if change.commit.parents]
    patches = zip(inherited, search.patches(inherited), strict=True)
    originals = {change: OriginalChange(change.commits, change.pr, patch, 0) for change, patch in patches}
    indexes = {change: index for index, change in enumerate(search.history)}
    for change in branches.seem_held(change for change in indexes if not is_bump(change.title) or is_named(change)):
        originals[change] = search.change_at(indexes[change])
    return originals
