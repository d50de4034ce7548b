"""Whether a change is on a branch already. To say so wrongly loses a fix, so a mark is never enough."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker, ids_in, numbers_in
from backport.analysis.already_applied.branch_history import BranchHistory
from backport.analysis.already_applied.prefilter import is_much_of, shared_lines, text_signals
from backport.analysis.source_lines import essence, removed_lines
from backport.git.diff import Patch, change_in
from backport.git.merge_tree import Span, effect, span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

MOST_COMMITS = 10_000  # of one branch since it parted from the other
_MOST_UNMARKED = 100
_MOST_MARKED = 4


class Detection(NamedTuple):
    """The commit that seems to have brought a change to the branch."""

    commit: Commit
    applied: bool
    doubt: str = ""  # why the change may be missing all the same; empty if the commit only speaks of it
    likely: bool = True  # False where nothing but a part of its lines points to the commit
    marked: bool = False
    changed: bool = False
    missing: tuple[str, ...] = ()  # the files whose change is not all there

    @property
    def reservation(self) -> str:
        return f"{self.commit.id[:8]} looks like it, but {self.doubt}." if self.doubt else ""

    def notices(self, conflicted: bool = False) -> tuple[PickWarning, ...]:
        """What to say of the PR, whether it is applied or picked all the same."""
        name = self.commit.id[:8]
        if self.applied:
            changed = PickWarning(WarningKind.CHANGED_SINCE, f"It is there as {name}, adapted or changed since.")
            incomplete = PickWarning(
                WarningKind.INCOMPLETE, f"{name} lacks some or all of its change to {', '.join(self.missing)}."
            )
            return (changed,) * self.changed + (incomplete,) * bool(self.missing)
        named = (
            PickWarning(WarningKind.MENTIONED, f"{name} on the branch names it already: {self.commit.subject}"),
        ) * self.marked
        if not self.doubt:
            return named
        if conflicted and self.likely:
            return (
                *named,
                PickWarning(WarningKind.MAYBE_APPLIED, f"{self.reservation} If the change is there, use --skip."),
            )
        return (*named, PickWarning(WarningKind.PARTLY_APPLIED, self.reservation))


@lru_cache(maxsize=8)
def own_commits(repository: Repository, source: str, head: str) -> list[Commit]:
    """Newest first. Both must be ids, since the answer is kept."""
    return repository.log("--topo-order", f"--max-count={MOST_COMMITS}", f"{source}..{head}")


def detect(repository: Repository, steps: Sequence[Step], head: str, span: Span | None = None) -> Detection | None:
    """For the commits of one PR together, whose whole change is `span`, or for one of them."""
    last = steps[-1].source
    own = own_commits(repository, last, head)
    unsure = len(own) in (0, MOST_COMMITS)
    search = _Search(BranchHistory(repository, head, own), steps, span)
    if any(last in commit.parents for commit in own) or (unsure and repository.git.is_ancestor(last, head)):
        return search.as_ancestor()
    return search.as_copy() if own else None


def detect_on(branch: BranchHistory, steps: Sequence[Step]) -> Detection | None:
    """For a change that is no ancestor of the branch."""
    return _Search(branch, steps, None).as_copy()


class _Search:
    def __init__(self, branch: BranchHistory, steps: Sequence[Step], span: Span | None) -> None:
        repository = branch.repository
        self._branch, self._git, self._own = branch, repository.git, branch.own
        self._sources = [repository.commit(step.source) for step in steps]
        self._span = span or (span_of(repository, steps[0].source)[0], steps[-1].source)
        # For a part of a PR the number tells nothing: its other commits, picked a moment ago, name it too.
        self._pr = steps[0].pr if len(steps) == steps[0].parts else None
        self._patches: dict[str, Patch] = {}

    def as_ancestor(self) -> Detection:
        from backport.analysis.already_applied.undo_detection import undo_status

        last = self._sources[-1]
        change = essence(change_in(self._branch.repository, self._span))
        changed, doubt = undo_status(self._branch, change, self._sources, self._pr, last.id)
        return Detection(last, not doubt, doubt, changed=changed)

    def as_copy(self) -> Detection | None:
        change = change_in(self._branch.repository, self._span)
        by_source = [self._branch.marks.of(source, self._pr) for source in self._sources]
        marked = [commit for commit in self._own if any(commit in each for each in by_source)]
        traces = []
        for carriers, mark in self._attempts(change, marked, by_source) if change else ():
            if found := self._examine(change, carriers, mark):
                if found.applied:
                    return found
                traces.append(found._replace(marked=found.commit in marked))
        traces += [Detection(commit, False, marked=True) for commit in marked if self._is_named_by(commit, by_source)]
        return next(iter(traces), None)

    def _attempts(
        self, change: Patch, marked: list[Commit], by_source: list[dict[Commit, Marker]]
    ) -> Iterator[tuple[list[Commit], Marker]]:
        """The sets of commits that may hold the change, the likeliest first."""
        copies = [next((commit for commit in marked if each.get(commit) == Marker.COPY), None) for each in by_source]
        if all(copies):
            yield [commit for commit in marked if commit in copies], Marker.COPY
        paths = {path for file in essence(change) for path in (file.path, file.old_path)}
        if not marked and not any(text_signals(self._git, change, self._branch.head)):
            return
        nearby = self._branch.edits(self._sources[-1].id, paths, _MOST_UNMARKED)
        self._read(marked[:_MOST_MARKED])
        patches = nearby | self._patches
        shares = {
            commit: shared_lines(change, patches.get(commit.id, [])) for commit in self._own if commit.id in patches
        }
        sharing = [commit for commit, lines in shares.items() if lines]
        touching = [commit for commit in marked[:_MOST_MARKED] if commit in sharing or commit.id in nearby]
        for commit in touching:
            if commit not in copies or not all(copies):
                yield [commit], Marker.MENTION
        unmarked = [commit for commit in sharing if commit not in touching]
        mark = Marker.MENTION if marked else Marker.NONE
        if is_much_of(change, set().union(*shares.values())):
            if unmarked:
                yield [max(unmarked, key=lambda commit: len(shares[commit]))], mark
            if len(sharing) > 1:
                yield sharing, mark

    def _examine(self, change: Patch, carriers: list[Commit], mark: Marker) -> Detection | None:
        from backport.analysis.already_applied.patch_coverage import patch_coverage
        from backport.analysis.already_applied.undo_detection import undo_status

        self._read(carriers)
        carried = [self._patches[commit.id] for commit in carriers]
        files = [file for patch in carried for file in patch]
        newest = carriers[0]
        found = patch_coverage(self._git, change, self._span, newest.id, carried, mark)
        if found.doubt:
            shared = shared_lines(change, files)
            likely = mark == Marker.COPY or shared == shared_lines(change, change) or (mark and found.begun)
            return Detection(newest, False, found.doubt, likely=bool(likely)) if likely or found.begun else None
        named = [*self._sources, *carriers]
        changed, doubt = undo_status(self._branch, found.held, named, self._pr, newest.id)
        # A value may come round again: an older change to the same text, since replaced, is not this one.
        if changed and mark != Marker.COPY and not set(removed_lines(essence(change))) <= set(removed_lines(files)):
            doubt = doubt or "its lines have changed since"
        return Detection(newest, not doubt, doubt, changed=changed or found.adapted, missing=found.missing)

    def _read(self, commits: Sequence[Commit]) -> None:
        unread = [commit for commit in commits if commit.id not in self._patches]
        patches = self._branch.patches(unread)
        self._patches |= {commit.id: patches.get(commit.id, []) for commit in unread}

    def _is_named_by(self, commit: Commit, by_source: list[dict[Commit, Marker]]) -> bool:
        """A number in the body, or a like title, is too common to warn about."""
        named = self._pr in numbers_in(commit.subject) or self._sources[-1].id.startswith(tuple(ids_in(commit.subject)))
        return named or any(each.get(commit) == Marker.COPY for each in by_source)


def is_disturbed(repository: Repository, applied: Step, picked: Step, before: str, after: str) -> bool:
    """Whether a pick that comes earlier in the source's history gives an applied step something to do."""
    if (applied.pr and applied.pr == picked.pr) or not repository.git.commit_id(applied.source):
        return False
    if repository.git.is_ancestor(applied.source, picked.source):
        return False
    span = span_of(repository, applied.source)
    now = effect(repository, span, after)
    return now != "nothing" and now != effect(repository, span, before)
