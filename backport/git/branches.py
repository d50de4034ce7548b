"""Finds remotes and branches by the names that people use for them."""

import re
from functools import cached_property
from typing import NamedTuple

from backport.git.repository import Repository
from backport_evidence.errors import GitError, RefusedError, did_you_mean

_USUAL_NAME = re.compile(r"[\w-]+(?:(?:/|\.(?!lock))[\w-]+)*")  # git need not be asked about these


class Tip(NamedTuple):
    name: str  # without the remote
    shown: str  # with it, if the remote's copy is the one used
    commit: str
    is_tag: bool = False


class Branches:
    """A clone's branches. `remote` is where the PRs were merged. Without `keep_fetched`, a fetch moves no ref."""

    def __init__(self, repository: Repository, remote: str | None = None, *, keep_fetched: bool = True) -> None:
        self.keep_fetched = keep_fetched
        self.fetches = True  # If not, the remote is taken to have nothing that this clone lacks.
        self._fetched: dict[str, str] = {}
        self._git = repository.git
        keys = (key for key in repository.config if key.startswith("remote.") and key.endswith(".url"))
        self.remotes = [key.removeprefix("remote.").removesuffix(".url") for key in keys]
        usual = [name for name in ("upstream", "origin") if name in self.remotes]
        self.remote = self.known_remote(remote) if remote else next(iter(usual or self.remotes), None)

    def known_remote(self, name: str) -> str:
        if name not in self.remotes:
            hint = f"{did_you_mean(name, self.remotes)}The remotes are: {', '.join(self.remotes) or 'none'}."
            raise RefusedError(f"There is no remote '{name}'.", hint=hint)
        return name

    @property
    def names(self) -> set[str]:
        """The names of all branches, without their remotes."""
        return {ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1] for ref in self._refs}

    @property
    def tags(self) -> list[str]:
        return self._git.text("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split()

    def location_of(self, name: str) -> str | None:
        """Returns "here" or "on REMOTE" if this clone knows a branch of that name."""
        if f"refs/heads/{name}" in self._refs:
            return "here"
        return next((f"on {remote}" for remote in self.remotes if f"refs/remotes/{remote}/{name}" in self._refs), None)

    def find(self, name: str) -> Tip | None:
        """Returns a branch's tip: that of the remote's copy, unless the local branch is at it or ahead of it."""
        local = self._refs.get(f"refs/heads/{name}")
        remote = self._refs.get(f"refs/remotes/{self.remote}/{name}")
        if remote and not (local and (local == remote or self._git.is_ancestor(remote, local))):
            return Tip(name, f"{self.remote}/{name}", remote)
        if local:
            return Tip(name, name, local)
        for other in self.remotes:
            bare = name.removeprefix(f"{other}/")
            if commit := self._refs.get(f"refs/remotes/{other}/{bare}"):
                return Tip(bare, f"{other}/{bare}", commit)
        return None

    def published(self, tip: Tip) -> Tip:
        """Returns the remote's copy, even if the local branch is ahead: what is not pushed is not merged."""
        remote = self._refs.get(f"refs/remotes/{self.remote}/{tip.name}")
        if remote and remote != tip.commit and tip.shown == tip.name:
            return Tip(tip.name, f"{self.remote}/{tip.name}", remote)
        return tip

    def require(self, name: str, option: str) -> Tip:
        """Returns a branch's tip, after a fetch if this clone has not seen it. `option` is what named it."""
        tip = self.find(name)
        bare = name.removeprefix(f"{self.remote}/")
        if tip is None and self.is_valid_name(bare) and self.fetch(bare):
            tip = self.find(name)
        if tip is None:
            where = f"here or on {self.remote}" if self.remote else "here"
            hint = f"{did_you_mean(name, self.names)}Check {option}."
            raise RefusedError(f"There is no branch '{name}' {where}.", hint=hint)
        return tip

    def find_release(self, name: str) -> Tip | None:
        """Returns the tip of a branch, or else a tag."""
        return self.find(name) or self.find_tag(name)

    def find_tag(self, name: str) -> Tip | None:
        commit = self._git.commit_id(f"refs/tags/{name}") if self.is_valid_name(name) else None
        return Tip(name, name, commit, is_tag=True) if commit else None

    def fetch_tag(self, name: str) -> Tip | None:
        """Returns a tag, after a fetch if this clone has not seen it."""
        if (tag := self.find_tag(name)) or not self.is_valid_name(name):
            return tag
        commit = self.fetch_ref(f"refs/tags/{name}", f"refs/tags/{name}")
        return Tip(name, name, commit, is_tag=True) if commit else None

    def require_release(self, name: str, option: str) -> Tip:
        """Like `require`, but a tag will do where there is no branch of that name."""
        try:
            return self.require(name, option)
        except (GitError, RefusedError) as error:
            is_offline = isinstance(error, GitError)
            if tag := self.find_tag(name) if is_offline else self.fetch_tag(name):
                return tag
            if is_offline:
                raise
        where = f"here or on {self.remote}" if self.remote else "here"
        hint = f"{did_you_mean(name, {*self.names, *self.tags})}Check {option}."
        raise RefusedError(f"There is no branch '{name}' {where}, and no such tag.", hint=hint)

    def require_source(self, name: str | None) -> Tip:
        source = self.require(name, "--from") if name else self.default_source()
        if source is None:
            raise RefusedError("There is no main or master branch.", hint="Say where the PRs landed with --from.")
        return source

    def default_source(self) -> Tip | None:
        prefix = f"refs/remotes/{self.remote}/"
        defaults = [target.removeprefix(prefix) for ref, _, target in self._listing if ref == f"{prefix}HEAD"]
        for name in filter(None, (*defaults, "main", "master")):
            if tip := self.find(name):
                return tip
        return None

    def fetch(self, name: str) -> bool:
        """Fetches a branch, and returns whether the remote has it."""
        return self.fetch_ref(f"refs/heads/{name}", f"refs/remotes/{self.remote}/{name}") is not None

    def fetch_ref(self, theirs: str, ours: str) -> str | None:
        """Fetches the remote's ref or commit `theirs` as `ours`. Returns the commit, or None if the remote lacks it."""
        if self.remote is None or not self.fetches:
            return None
        git, fetch = self._git, ("fetch", "--quiet", "--no-tags")
        if self.keep_fetched:
            fetched = git.attempt(*fetch, "--", self.remote, f"+{theirs}:{ours}")
            commit = None if fetched.code else git.commit_id(ours)
        else:
            # Asked first, so that a push in between cannot name a commit that was not fetched.
            listed = git.attempt("ls-remote", "--", self.remote, theirs).text.split()
            quietly = ("--no-write-fetch-head", "--refmap=", "--no-auto-maintenance", "--no-recurse-submodules")
            fetched = git.attempt(*fetch, *quietly, "--", self.remote, theirs)
            commit = None if fetched.code else git.commit_id(listed[0] if listed else theirs)
        if fetched.code and git.attempt("ls-remote", "--exit-code", "--", self.remote, theirs).code != 2:
            hint = "Check the name, the network and git's credentials."
            raise GitError(f"{theirs} cannot be fetched from {self.remote}:\n{fetched.reason}", hint=hint)
        if commit and ours.startswith("refs/remotes/"):
            self._fetched[ours] = commit
        return commit

    def is_valid_name(self, name: str) -> bool:
        if name.startswith("-") or name in ("HEAD", "@"):
            return False
        return (
            bool(_USUAL_NAME.fullmatch(name)) or self._git.attempt("check-ref-format", f"refs/heads/{name}").code == 0
        )

    @cached_property
    def _listing(self) -> list[list[str]]:
        columns = "--format=%(refname) %(objectname) %(symref)"
        listed = self._git.text("for-each-ref", columns, "refs/heads", "refs/remotes")
        return [line.split(" ") for line in listed.split("\n") if line]

    @property
    def _refs(self) -> dict[str, str]:
        return {name: commit for name, commit, target in self._listing if not target} | self._fetched
