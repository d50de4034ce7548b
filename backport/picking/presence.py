"""Whether a change is on the branch already. To say so wrongly loses a fix, so a hint is never enough."""

import re
from collections.abc import Sequence

from backport.differences import compare, edits_of_commits
from backport.repository import Commit, Repository
from backport.trailers import picked_line
from backport_evidence.series import Notice, Step

# The identity for commits that never reach a branch.
ANYONE = {f"GIT_{role}_{key}": "backport" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


def carrier(repository: Repository, step: Step) -> Commit | None:
    """A commit of HEAD that is the source or a copy of it, and that no later commit says it reverts."""
    later = repository.log(f"{step.source}..HEAD")
    if repository.git.is_ancestor(step.source, "HEAD"):
        found: Commit | None = repository.commit(step.source)
    else:
        marked = (commit for commit in later if picked_line(step.source) in commit.message)
        found = next(marked, None) or _same_patch(repository, step.source, later)
    if found is None:
        return None
    since = later[: later.index(found)] if found in later else later
    return None if any(_may_revert(commit, found, step) for commit in since) else found


def mentions(repository: Repository, step: Step) -> tuple[Notice, ...]:
    """A warning, if the branch speaks of a change that is about to be picked."""
    number = [f"--grep=#{step.pr}"] if step.pr else []
    for commit in repository.log("--fixed-strings", f"--grep={step.source}", *number, f"{step.source}..HEAD"):
        # The other commits of the same PR, picked a moment ago, name it as well.
        named = step.parts == 1 and re.search(rf"#{step.pr}\b", commit.subject)
        if named or picked_line(step.source) in commit.message:
            return (Notice("mentioned", f"{commit.id[:8]} on the branch names it already: {commit.subject}"),)
    return ()


def whole_change_is_there(repository: Repository, steps: Sequence[Step], span: tuple[str, str]) -> bool:
    """For a PR of several commits, where one by itself may conflict with its successors, or undo them."""
    git = repository.git

    def commit_of(revision: str, *parent: str) -> str:
        return git.text("commit-tree", "--no-gpg-sign", f"{revision}^{{tree}}", *parent, "-m", "forecast", env=ANYONE)

    # merge-tree takes no base before git 2.40, so both sides get a made-up parent.
    parent = commit_of(span[0])
    merged = git.attempt(
        "merge-tree", "--write-tree", commit_of("HEAD", "-p", parent), commit_of(span[1], "-p", parent)
    )
    if merged.code == 0:
        return merged.text == git.text("rev-parse", "HEAD^{tree}")
    return all(carrier(repository, step) for step in steps)


def _same_patch(repository: Repository, source: str, candidates: Sequence[Commit]) -> Commit | None:
    git = repository.git
    paths = git.fields("diff-tree", "-r", "-z", "--no-commit-id", "--name-only", source)
    if not paths:
        return None
    touching = git.text("--literal-pathspecs", "rev-list", "--no-merges", f"{source}..HEAD", "--", paths[0]).split()
    patches = git.text("diff-tree", "-r", "-p", "--stdin", stdin="\n".join([source, *touching, ""]))
    ids = dict(line.split()[::-1] for line in git.text("patch-id", "--stable", stdin=patches + "\n").splitlines())
    twins = [commit for commit in candidates if commit.id in ids and ids[commit.id] == ids.get(source)]
    # A patch id ignores indentation, which Python does not.
    edits = edits_of_commits(git, [source, *(twin.id for twin in twins)])
    return next((twin for twin in twins if not compare(edits[source], edits[twin.id])), None)


def _may_revert(commit: Commit, found: Commit, step: Step) -> bool:
    names = [found.id[:7], step.source[:7], re.escape(found.subject)]
    names += [rf"#{number}\b" for number in (step.pr, *re.findall(r"#(\d+)", found.subject)) if number]
    return bool(
        re.search(r"revert|roll ?back|back ?out|undo", commit.message, re.I)
        and re.search("|".join(names), commit.message)
    )
