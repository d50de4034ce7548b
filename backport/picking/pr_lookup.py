"""Finds the commits that each REF stands for: in the local history first, then on the forge."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from backport.git.branches import Branches, Tip
from backport.git.diff_summary import edits_between, edits_of_commits, net_lines
from backport.git.pr_index import PrIndex
from backport.git.pr_refs import Ref, is_pr_merge, pr_number, title_of
from backport.git.repository import Commit, Repository
from backport_evidence.errors import GitError, GitHubError, RefusedError
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

if TYPE_CHECKING:
    from backport.forge.interface import Forge
    from backport.forge.model import Pull

_UNSHALLOW = "Run `git fetch --unshallow`, then try again."


class SourceChange(NamedTuple):
    """A PR or a plain commit, as commits in the order to pick them."""

    pr: int | None
    title: str
    commits: tuple[str, ...]
    span: tuple[str, str] | None = None  # the whole change of several commits lies between these
    warnings: tuple[PickWarning, ...] = ()
    ref: str = ""  # as it would be typed

    def steps(self) -> list[Step]:
        parts = len(self.commits)
        return [Step(commit, "pending", self.pr, self.title, parts, warnings=self.warnings) for commit in self.commits]


class _NotMergedError(Exception):
    pass


class PrLookup:
    def __init__(
        self, repository: Repository, branches: Branches, source: Tip, base: str, allow_unmerged: bool
    ) -> None:
        self._repository = repository
        self._git = repository.git
        self._branches = branches
        self.source = branches.published(source)
        self._base = base
        self._allow_unmerged = allow_unmerged
        self._index = PrIndex(repository, self.source.commit, base)
        self._fetched = False

    def find_changes(self, refs: Sequence[Ref]) -> list[SourceChange]:
        """Returns the change that each REF stands for. If some are not merged, one refusal names them all."""
        changes, unmerged = [], []
        if numbers := [ref.pr for ref in refs if ref.pr]:
            self._index.read_ahead(numbers)
        for ref in dict.fromkeys(refs):
            try:
                change = self._find_commit(ref.commit) if ref.commit else self._find_pr(ref)
                changes.append(change._replace(ref=ref.commit[:12] if ref.commit else str(ref.pr)))
            except _NotMergedError as error:
                unmerged.append(f"  {error}")
        if unmerged:
            fetch = _UNSHALLOW if self._repository.shallow_commits() else "Run `git fetch` if it has been merged since."
            hint = f"{fetch} Otherwise wait for the merge, name its branch with --from, or pass --allow-unmerged."
            raise RefusedError("\n".join([f"Not merged into {self.source.shown}:", *unmerged]), hint=hint)
        self._require_parents(commit for change in changes for commit in change.commits)
        return changes

    def _find_commit(self, commit_id: str) -> SourceChange:
        commit = self._repository.commit(commit_id)
        change = SourceChange(pr_number(commit), title_of(commit), (commit.id,))
        if self._is_merged(commit.id):
            return change
        return change._replace(warnings=self._admit_unmerged(f"{commit.id[:8]} is not on that branch"))

    def _find_pr(self, ref: Ref) -> SourceChange:
        number = ref.pr or 0
        if ref.slug:
            self._require_same_repository(ref.slug)
        marked = self._index.marked(number)
        if change := self._from_history(number, marked):
            return change
        forge = self._forge
        pull = forge.pull(number) if forge else None
        if forge and pull and pull.merge_commit:
            return self._from_merged_pr(forge, pull, pull.merge_commit)
        if forge and pull and not pull.open and (change := self._from_merge_bot(forge, pull)):
            return change
        if marked:
            raise _ambiguous(number, marked)
        if not (pull and pull.open) and self._fetch_source():
            return self._find_pr(ref)
        if pull is None and self._forge:
            reason = "does not exist, or the token cannot see it"
        elif pull is None:
            reason = "is not in its history, and there is no forge to ask"
        else:
            reason = "is open" if pull.open else "is closed, and was not merged"
        return self._from_unmerged_pr(number, pull, self._admit_unmerged(f"#{number} {reason}"))

    def _is_merged(self, commit: str) -> bool:
        return self._git.is_ancestor(commit, self.source.commit) or (self._fetch_source() and self._is_merged(commit))

    def _fetch_source(self) -> bool:
        """Fetches the source branch once, and returns whether it moved. Without a network, the clone's copy stands."""
        known = self.source
        if not self._fetched:
            self._fetched = True
            with suppress(GitError):
                if self._branches.fetch(known.name):
                    self.source = self._branches.published(self._branches.find(known.shown) or known)
                    self._index = PrIndex(self._repository, self.source.commit, self._base)
        return self.source.commit != known.commit

    def _from_history(self, number: int, marked: list[Commit]) -> SourceChange | None:
        """Returns the PR's change from the commits that name it, or None if the forge must be asked."""
        merges = [commit for commit in marked if is_pr_merge(commit)] or marked
        if len(merges) == 1 and len(merges[0].parents) > 1:
            return self._from_merge_commit(number, title_of(merges[0]), merges[0])
        in_a_row = all(newer.parents == (older.id,) for newer, older in pairwise(marked))
        if not marked or not in_a_row:
            return None
        change = _linear_change(number, marked[-1].subject, marked[::-1])
        if other := self._index.possible_other_part(marked[-1], marked[0]):
            doubt = f"{other.id[:8]} was committed together with it and may belong to it; history alone cannot tell."
            return None if self._forge else change._replace(warnings=(PickWarning(WarningKind.MAYBE_REBASED, doubt),))
        return change

    def _from_merged_pr(self, forge: "Forge", pull: "Pull", landed: str) -> SourceChange:
        warnings: tuple[PickWarning, ...] = ()
        if not self._is_merged(landed):
            warnings = self._admit_unmerged(f"#{pull.number} was merged into {pull.base}")
            if not self._git.commit_id(landed) and not self._branches.fetch_ref(landed, "refs/backport/fetched"):
                raise GitHubError(f"The commit of #{pull.number} cannot be fetched.", hint=f"Fetch {pull.base}.")
        last = self._repository.commit(landed)
        if len(last.parents) > 1:
            change = self._from_merge_commit(pull.number, pull.title, last)
            return change._replace(warnings=warnings + change.warnings)
        commits = forge.landed_commits(pull, last, self._repository)
        return _linear_change(pull.number, pull.title, commits)._replace(warnings=warnings)

    def _from_merge_bot(self, forge: "Forge", pull: "Pull") -> SourceChange | None:
        """Returns the change of a closed PR, if the source branch has commits that say that they are it."""
        from backport.forge.merge_bots import commits_naming, last_landing

        tip = self.source.commit
        named = commits_naming(self._repository, tip, forge.address.slug, [pull.number]).get(pull.number)
        if not named:
            return None
        landed = last_landing(self._repository, tip, named)
        if landed is None:
            raise _ambiguous(pull.number, named)
        if len(landed[-1].parents) > 1:
            return self._from_merge_commit(pull.number, pull.title, landed[-1])
        return _linear_change(pull.number, pull.title, landed)

    def _require_same_repository(self, slug: str) -> None:
        """Refuses a PR of another repository than the source remote's, where its number would mean another PR."""
        from backport.forge.remote_url import find_address

        address = find_address(self._repository, self._branches.remote)
        if address is None or address.slug.lower() == slug.lower():
            return
        with suppress(GitHubError):
            if self._forge and self._forge.is_named(slug):  # The repository has been renamed.
                return
        raise RefusedError(
            f"That URL is a PR of {slug}, but the source remote is {address.slug}.",
            hint=f"Add {slug} as a remote and name it with --remote.",
        )

    def _from_merge_commit(self, number: int, title: str, merge: Commit) -> SourceChange:
        span = merge.parents[0], merge.id
        commits = self._own_commits(merge.parents[1], merge.parents[0])
        if commits and self._add_up_to(commits, span):
            return SourceChange(number, title, commits, span)
        reason = "Its merges changed what its commits do, "
        reason += "so it is picked as one commit, against the merge's first parent."
        return SourceChange(number, title, (merge.id,), warnings=(PickWarning(WarningKind.PICKED_AS_ONE, reason),))

    def _from_unmerged_pr(self, number: int, pull: "Pull | None", warnings: tuple[PickWarning, ...]) -> SourceChange:
        ours = self._branches.fetch_ref(f"refs/pull/{number}/head", f"refs/backport/pull/{number}")
        if ours is None:
            hint = "Check the number, or give its commits by id."
            raise RefusedError(f"#{number} cannot be found on the remote.", hint=hint)
        upstream = pull.base if pull else self.source.name
        self._branches.fetch(upstream)
        start = self._branches.published(self._branches.find(upstream) or self.source).commit
        commits = self._own_commits(ours, start)
        if not commits:
            raise RefusedError(f"#{number} has no commit that {upstream} lacks.", hint="Give its commits by id.")
        span = self._git.text("merge-base", start, ours), ours
        if not self._add_up_to(commits, span):
            message = "Its merge commits hold changes, which are not picked."
            warnings += (PickWarning(WarningKind.MERGE_CHANGES, message),)
        title = pull.title if pull else self._repository.commit(commits[0]).subject
        return SourceChange(number, title, commits, span, warnings)

    def _own_commits(self, tip: str, upstream: str) -> tuple[str, ...]:
        """Returns a PR's commits without its merges, which would bring the default branch's changes along."""
        listing = self._git.text("rev-list", "--reverse", "--topo-order", "--no-merges", f"{upstream}..{tip}")
        return tuple(listing.split())

    def _add_up_to(self, commits: Sequence[str], span: tuple[str, str]) -> bool:
        self._require_parents(commits)
        return net_lines(edits_of_commits(self._git, commits).values()) == net_lines([edits_between(self._git, *span)])

    def _admit_unmerged(self, reason: str) -> tuple[PickWarning, ...]:
        if not self._allow_unmerged:
            raise _NotMergedError(reason)
        return (PickWarning(WarningKind.UNMERGED, f"It was not merged into {self.source.name} when it was picked."),)

    def _require_parents(self, commits: Iterable[str]) -> None:
        # git would take such a commit for a root, and add every file of its tree without complaint.
        if cut_off := self._repository.shallow_commits().intersection(commits):
            raise RefusedError(f"This clone is shallow and lacks the parent of {cut_off.pop()[:8]}.", hint=_UNSHALLOW)

    @cached_property
    def _forge(self) -> "Forge | None":
        from backport.forge.connection import open_forge
        from backport.forge.remote_url import find_address

        address = find_address(self._repository, self._branches.remote)
        return open_forge(address) if address else None


def _ambiguous(number: int, commits: Sequence[Commit]) -> RefusedError:
    listed = "\n".join(f"  {commit.id[:8]} {commit.subject}" for commit in commits)
    return RefusedError(f"Several commits claim to be #{number}:\n{listed}", hint="Give the ones you mean by id.")


def _linear_change(number: int, title: str, commits: Sequence[Commit]) -> SourceChange:
    span = (commits[0].parents[0], commits[-1].id) if commits[0].parents else None
    return SourceChange(number, title, tuple(commit.id for commit in commits), span)
