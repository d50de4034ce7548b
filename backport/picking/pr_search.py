"""Finds PRs by label, milestone or age, and their releases by label. No ref is moved."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from time import gmtime, strftime
from typing import NamedTuple

from backport.analysis.already_applied import detector
from backport.forge.connection import Connection, Destination
from backport.forge.merged_prs import merged_pulls, recent_pulls
from backport.forge.model import ListedPull
from backport.forge.settings import GitHubSettings, load_settings
from backport.git.branches import Branches, Tip
from backport.git.pr_refs import parse_refs, pr_number, title_of
from backport.git.repository import Repository
from backport.picking.pr_lookup import PrLookup
from backport.picking.request import PickOptions
from backport.record.reader import find_current
from backport_evidence.errors import BackportError, GitError, RefusedError

_RECENT_PULLS = 200  # One request gives a hundred.
_RECENT_COMMITS = 2000


class Candidate(NamedTuple):
    ref: str
    title: str = ""
    author: str = ""
    date: str = ""
    labels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.ref if self.ref.startswith("#") else self.ref[:8]

    @property
    def argument(self) -> str:
        """The REF as it would be typed: a shell takes `#12` for a comment."""
        return self.ref.removeprefix("#")


class PrSearch:
    def __init__(self, repository: Repository, options: PickOptions, onto: Sequence[str]) -> None:
        self.repository = repository
        current = None if onto else find_current(repository, options.remote)
        self.backport = current.backport if current else None
        self.branches = current.branches if current else Branches(repository, options.remote)
        self.branches.keep_fetched = False
        self._source = options.source or (self.backport.source if self.backport else None)
        self._connection = Connection(repository, self.branches, Destination())

    @cached_property
    def source(self) -> Tip:
        name = self.branches.require_source(self._source).name
        with suppress(GitError):  # Without a network, the clone's copy stands.
            self.branches.fetch(name)
        return self.branches.published(self.branches.require_source(self._source))

    @cached_property
    def settings(self) -> GitHubSettings:
        return load_settings(self.repository, self.repository.head(), self.source.commit)

    @cached_property
    def has_token(self) -> bool:
        try:
            return bool(self._connection.client)
        except RefusedError:
            return False

    def matching(self, labels: Sequence[str], milestone: str | None) -> list[Candidate]:
        """Returns the merged PRs with those labels and that milestone, in the order of their merges."""
        if not self.has_token:
            hint = "Set GITHUB_TOKEN or GITEA_TOKEN, or run `gh auth login`. Or name the PRs."
            raise RefusedError("--label and --milestone need a remote on a forge, and a token for it.", hint=hint)
        client, base = self._connection.client, self.source.name
        found = merged_pulls(client, self.repository, self.source, labels=labels, milestone=milestone)
        if not found:
            wanted = [f"the label '{label}'" for label in labels]
            if milestone:
                wanted.append(f"the milestone '{milestone}'")
            hint = "If they landed on another branch, name it with --from."
            raise RefusedError(f"No PR that was merged into {base} has {' and '.join(wanted)}.", hint=hint)
        return list(map(_candidate, found))

    def named(self, refs: Sequence[str]) -> list[Candidate]:
        """Returns a candidate for each REF, with the PR's labels. A commit has none."""
        return [
            Candidate(f"#{ref.pr}", labels=self._connection.require_pull(ref.pr, "the number").labels)
            if ref.pr
            else Candidate(ref.commit or "")
            for ref in parse_refs(self.repository, refs)
        ]

    def recent_on_forge(self) -> list[Candidate]:
        found = recent_pulls(self._connection.client, self.repository, self.source, _RECENT_PULLS)
        return list(map(_candidate, found))

    def recent_in_history(self) -> list[Candidate]:
        """Returns the source branch's latest PRs, oldest first. A commit that names no PR stands for itself."""
        found: dict[str, Candidate] = {}
        for commit in self.repository.log("--first-parent", f"--max-count={_RECENT_COMMITS}", self.source.commit):
            ref = f"#{number}" if (number := pr_number(commit)) else commit.id[:12]
            date = strftime("%Y-%m-%d", gmtime(int(commit.committed.rpartition(" ")[2])))
            found.setdefault(ref, Candidate(ref, title_of(commit).removesuffix(f" ({ref})"), commit.author, date))
        return list(found.values())[::-1]

    def targets(self, labels: Iterable[str]) -> list[str]:
        return [name for name in self.settings.targets(labels) if name != self.source.name]


def _candidate(pull: ListedPull) -> Candidate:
    return Candidate(f"#{pull.number}", pull.title, pull.author or "", pull.merged_at[:10], pull.labels)


class AppliedLookup:
    def __init__(self, search: PrSearch, heads: Mapping[str, str]) -> None:
        """`heads` are the targets' commits, by name. With none, a candidate's labels name its targets."""
        self._search, self._heads = search, heads
        base = next(iter(heads.values()), search.source.commit)
        self._lookup = PrLookup(search.repository, search.branches, search.source, base, allow_unmerged=False)

    def states_of(self, candidate: Candidate) -> dict[str, str]:
        """Returns, for each target, whether the candidate is "applied", "partly" applied, "missing" or "unknown"."""
        names = self._heads or self._search.targets(candidate.labels)
        return {name: self._status_on(name, candidate) for name in names}

    def _status_on(self, name: str, candidate: Candidate) -> str:
        repository = self._search.repository
        try:
            head = self._heads.get(name) or self._search.branches.require(name, "the label").commit
            (change,) = self._lookup.find_changes(parse_refs(repository, [candidate.ref]))
            found = detector.detect(repository, change.steps(), head, change.span)
        except BackportError:
            return "unknown"
        if found and found.applied:
            return "partly" if found.missing else "applied"
        return "partly" if found and found.doubt else "missing"
