"""Groups a backport's commits by source PR, and finds which groups depend on each other."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from backport.git import trailers
from backport.git.repository import Commit, Repository
from backport.record.placeholder import is_placeholder
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Step
from backport_validators.system.git import to_text

_log = logging.getLogger(__name__)
# A line of a patch that defines a name at the top level, in the usual languages.
_DEFINITION = re.compile(
    r"^([-+])(?:(?:(?:export|pub|async) )*(?:def|class|function|func|fn|struct|type|const|#define) (\w+)"
    r"|(\w+) *(?::.*)?=)",
    re.MULTILINE,
)


@dataclass
class Group:
    label: str
    commits: list[Commit] = field(default_factory=list)
    unnoted: list[Step] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    introduced: set[str] = field(default_factory=set)  # names, and the stems of new files
    used: set[str] = field(default_factory=set)  # every word of the lines that it adds

    def touches(self, paths: set[str]) -> bool:
        """Whether the group changes one of these paths. A file also clashes with a folder of its name."""
        return bool(self.paths & (paths | _folders(paths)) or paths & _folders(self.paths))

    def needs(self, earlier: "Group") -> bool:
        names = earlier.introduced & (self.used - self.introduced)
        if needed := bool(names) or earlier.touches(self.paths):
            why = f"uses {min(names)}" if names else "changes the same file"
            _log.debug("%s is stacked on %s: it %s", self.label, earlier.label, why)
        return needed


def group_commits(repository: Repository, backport: Backport, unnoted: Sequence[Step]) -> list[Group]:
    """Groups the commits by pick. Any other joins the last group that touches one of its files, else the last."""
    commits = repository.log("--reverse", "--topo-order", f"{backport.base}..{backport.head}")
    commits = [commit for commit in commits if not is_placeholder(repository, commit)]
    labels = {step.commit: pick.label for pick in backport.picks for step in pick.steps if step.commit}
    if merge := next((commit for commit in commits if len(commit.parents) != 1), None):
        raise RefusedError(
            f"The branch has a merge, {merge.id[:8]}, so it cannot be split.", hint="Run `backport refresh` first."
        )
    first = next((labels[commit.id] for commit in commits if commit.id in labels), None)
    if first is None:
        raise RefusedError("No pick made a commit, so there is nothing to split.", hint="Publish it without --split.")
    groups = {first: Group(first)}
    for commit in commits:
        changes = _changes(repository, commit.id)
        if label := labels.get(commit.id):
            group = groups.setdefault(label, Group(label))
        else:
            newest_first = list(reversed(groups.values()))
            group = next((earlier for earlier in newest_first if earlier.touches(set(changes))), newest_first[0])
        _add(repository, group, commit, changes)
        record = trailers.parse(commit.message)
        _add_applied(repository, group, record.steps if record else ())
    last = list(groups.values())[-1]
    for step in unnoted:
        groups.get(labels.get(step.commit or "", ""), last).unnoted.append(step)
    _add_applied(repository, last, unnoted)
    return list(groups.values())


def stacks(groups: Sequence[Group]) -> list[list[Group]]:
    """Sorts the groups into stacks. A PR has one base, so a group that needs two others joins all three."""
    found: list[list[Group]] = []
    for group in groups:
        needed = [stack for stack in found if any(map(group.needs, stack))]
        joined = sorted((member for stack in needed for member in stack), key=groups.index)
        found = [*(stack for stack in found if stack not in needed), [*joined, group]]
    return sorted(found, key=lambda stack: groups.index(stack[0]))


def _changes(repository: Repository, commit: str) -> dict[str, str]:
    """Returns the paths that the commit changes, with git's letter for what happened to each."""
    options = ("-r", "-z", "--no-commit-id", "--name-status", "--no-renames", "--diff-merges=first-parent")
    fields = repository.git.fields("diff-tree", *options, commit)
    return dict(zip(fields[1::2], fields[::2], strict=True))


def _add(repository: Repository, group: Group, commit: Commit, changes: dict[str, str]) -> None:
    patch = to_text(repository.git.run("diff-tree", "-p", "-U0", "--no-commit-id", commit.id).stdout)
    defined: dict[str, set[str]] = {"+": set(), "-": set()}
    for sign, *names in _DEFINITION.findall(patch):
        defined[sign].update(filter(None, names))
    new_files = (PurePosixPath(path) for path, status in changes.items() if status == "A")
    group.commits.append(commit)
    group.paths.update(changes)
    group.introduced |= defined["+"] - defined["-"]
    group.introduced |= {path.parent.name if path.stem == "__init__" else path.stem for path in new_files}
    group.used.update(re.findall(r"\w+", " ".join(re.findall(r"^\+(?!\+\+ ).*", patch, re.MULTILINE))))


def _add_applied(repository: Repository, group: Group, steps: Sequence[Step]) -> None:
    """Adds the paths of `applied` picks. One may be applied thanks to an earlier pick, which its part then needs."""
    for step in steps:
        if step.outcome == "applied" and repository.git.commit_id(step.source):
            group.paths.update(_changes(repository, step.source))


def _folders(paths: set[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents}
