"""Whether a change is on the branch already. To say so wrongly loses a fix, so a hint is never enough."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backport.differences import combined, edits_between, edits_of_commits
from backport.picking.forecast import effect, merged_tree, span_of
from backport.repository import Commit, Repository
from backport.trailers import picked_line
from backport_evidence.series import Notice, Step

_REVERTING = re.compile(r"revert|roll ?back|back ?out|undo", re.IGNORECASE)


class Trace(NamedTuple):
    """The commit that seems to have brought a change to the branch."""

    commit: Commit
    doubt: str = ""  # why the change may be missing all the same

    @property
    def applied(self) -> bool:
        return not self.doubt

    def notices(self, conflicted: bool = False) -> tuple[Notice, ...]:
        """What to say of the PR, whether it is applied or picked all the same."""
        if self.applied:
            return (self.notice,)
        named = Notice("mentioned", f"{self.commit.id[:8]} on the branch names it already: {self.commit.subject}")
        return (named, self.notice) if conflicted else (named,)

    @property
    def notice(self) -> Notice:
        name = self.commit.id[:8]
        if not self.doubt:
            return Notice("changed-since", f"It is there as {name}, adapted or changed since.")
        return Notice("maybe-applied", f"{name} looks like it, but {self.doubt}. If the change is there, use --skip.")


def trace(repository: Repository, steps: Sequence[Step], head: str = "HEAD") -> Trace | None:
    """A mark, an ancestor or a patch id counts only if its commit made the whole change, and that is still in force."""
    carriers = []
    for step in steps:
        found = _carrier(repository, step.source, head)
        if found is None or found.doubt:
            return found
        carriers.append(found.commit)
    return Trace(carriers[-1], _undoing(repository, steps, carriers, head))


def is_disturbed(repository: Repository, applied: Step, picked: Step, before: str, after: str) -> bool:
    """Whether a pick that comes earlier in the source's history gives an applied step something to do."""
    if (applied.pr and applied.pr == picked.pr) or not repository.git.commit_id(applied.source):
        return False
    if repository.git.is_ancestor(applied.source, picked.source):
        return False
    span = span_of(repository, applied.source)
    now = effect(repository, span, after)
    return now != "nothing" and now != effect(repository, span, before)


def mentions(repository: Repository, step: Step, head: str = "HEAD") -> tuple[Notice, ...]:
    """A warning, if the branch speaks of a change that is about to be picked."""
    number = [f"--grep=#{step.pr}"] if step.pr else []
    for commit in repository.log("--fixed-strings", f"--grep={step.source}", *number, f"{step.source}..{head}"):
        # The other commits of the same PR, picked a moment ago, name it as well.
        named = step.parts == 1 and re.search(rf"#{step.pr}\b", commit.subject)
        if named or picked_line(step.source) in commit.message:
            return (Notice("mentioned", f"{commit.id[:8]} on the branch names it already: {commit.subject}"),)
    return ()


def _carrier(repository: Repository, source: str, head: str) -> Trace | None:
    git = repository.git
    if git.is_ancestor(source, head):
        return Trace(repository.commit(source))
    if marked := repository.log("--fixed-strings", f"--grep={picked_line(source)}", f"{source}..{head}"):
        from backport.picking.survival import is_whole_copy  # A clean pick has no need to load difflib.

        edits = edits_of_commits(git, [source, marked[0].id])
        return Trace(marked[0], "" if is_whole_copy(edits[source], edits[marked[0].id]) else "lacks a part of it")
    # A patch id ignores indentation and position, so it also matches the same edit to a similar function.
    twins = _same_patch(repository, source, head)
    for twin in twins:
        picked = merged_tree(repository, span_of(repository, source), span_of(repository, twin)[0])
        if picked == git.text("rev-parse", f"{twin}^{{tree}}"):
            return Trace(repository.commit(twin))
    return Trace(repository.commit(twins[0]), "makes its change in another place or way") if twins else None


def _same_patch(repository: Repository, source: str, head: str) -> list[str]:
    git = repository.git
    paths = git.fields("diff-tree", "-r", "-z", "--no-commit-id", "--name-only", source)
    if not paths:
        return []
    touching = git.text("--literal-pathspecs", "rev-list", "--no-merges", f"{source}..{head}", "--", paths[0]).split()
    patches = git.text("diff-tree", "-r", "-p", "--stdin", stdin="\n".join([source, *touching, ""]))
    ids = dict(line.split()[::-1] for line in git.text("patch-id", "--stable", stdin=patches + "\n").splitlines())
    return [commit for commit in touching if commit in ids and ids[commit] == ids.get(source)]


def _undoing(repository: Repository, steps: Sequence[Step], carriers: Sequence[Commit], head: str) -> str:
    """What may have undone the carriers' change, if anything."""
    from backport.picking.survival import lost_lines, undoes

    git = repository.git
    own = list(dict.fromkeys(commit.id for commit in carriers))
    change = combined(edits_of_commits(git, own).values())
    since = repository.log("--reverse", "--no-merges", "--ancestry-path", f"{own[0]}..{head}")
    later = [commit for commit in since if commit.id not in own]
    edits = edits_of_commits(git, (commit.id for commit in later), change)
    names = _names(steps, carriers)
    explained: set[tuple[str, str]] = set()
    for commit in later:
        lost = lost_lines(change, edits[commit.id])
        accused = names.search(commit.message) and (lost or _REVERTING.search(commit.message))
        if accused or undoes(change, edits[commit.id]):
            return f"{commit.id[:8]} may have undone it"
        explained |= lost
    # A merge can drop lines too, and so can a commit that removes what replaced them.
    overall = edits_between(git, own[-1], head, change)
    return "some of its lines are gone" if undoes(change, overall) or lost_lines(change, overall) - explained else ""


def _names(steps: Sequence[Step], carriers: Sequence[Commit]) -> re.Pattern[str]:
    numbers = [step.pr for step in steps] + [
        each for commit in carriers for each in re.findall(r"#(\d+)", commit.subject)
    ]
    names = [rf"#{number}\b" for number in numbers if number] + [step.source[:7] for step in steps]
    names += [name for commit in carriers for name in (commit.id[:7], re.escape(f'"{commit.subject}"'))]
    return re.compile("|".join(names))
