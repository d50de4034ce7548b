"""Warns when a merge driver, such as merge=union, gives a pick lines that its source does not have."""

import re
from collections import Counter
from collections.abc import Iterable

from backport.git.diff import cached_patch, significant_lines
from backport.git.merge_tree import merge, span_of
from backport.git.repository import Repository
from backport.picking.worktree.files import may_have_attribute
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import count, first_few
from backport_validators.system.git import nul_joined, to_text
from backport_validators.system.git_trees import Tree

_NO_DRIVER = ("unspecified", "set", "unset", "text", "binary")
_NUMBER = re.compile(r"\d+")
_SIMILARITY = 0.8  # of two lines that are versions of one another, apart from their numbers
_MOST_COMPARED = 200  # lines that the source removes
_Lines = Counter[str]


def extra_line_warnings(repository: Repository, step: Step, before: str, after: str) -> tuple[PickWarning, ...]:
    """Compares the step's change from `before` to `after` with its source's, in the files that a driver merged."""
    git, span = repository.git, span_of(repository, step.source)
    patch = cached_patch(repository, span)
    if not may_have_attribute(repository, [file.path for file in patch], b"merge="):
        return ()
    plain = merge(repository, span, before, union=False)
    differing = set(repository.changed_between(plain.tree, after)) - {conflict.path for conflict in step.conflicts}
    fields = git.fields("check-attr", "-z", "--stdin", "merge", stdin=nul_joined(sorted(differing)))
    driven = [path for path, driver in zip(fields[::3], fields[2::3], strict=True) if driver not in _NO_DRIVER]
    source_before, source_after, release, result = (Tree(git, commit) for commit in (*span, before, after))
    extra = {}
    for path in driven:
        # If the release has the file under another name, the source's files that it lacks stand for it.
        files = [file for file in patch if path in (file.path, file.old_path)]
        files = files or [file for file in patch if file.old_path not in release.files]
        old = _lines(source_before, (file.old_path for file in files))
        new = _lines(source_after, (file.path for file in files))
        on_release = _lines(release, {path, *(file.old_path for file in files)})
        if lines := _extra_lines(old, new, on_release, _lines(result, [path])):
            extra[path] = lines.total()
    if not extra:
        return ()
    message = (
        f"A merge driver, such as merge=union, added or kept {count(sum(extra.values()), 'line')} in "
        f"{first_few(list(extra), 3)} that the source commit did not. Look for duplicates there."
    )
    return (PickWarning(WarningKind.EXTRA_LINES, message),)


def _lines(tree: Tree, paths: Iterable[str]) -> _Lines:
    texts = map(to_text, tree.read(paths).values())
    return Counter(significant_lines(line for text in texts for line in text.split("\n")))


def _extra_lines(old: _Lines, new: _Lines, release: _Lines, result: _Lines) -> _Lines:
    """Returns what the result gains beyond the source's lines, and its versions of lines that the source removes."""
    from difflib import get_close_matches

    removed = old - new
    similar_to = [_NUMBER.sub("0", line) for line in removed][:_MOST_COMPARED]
    kept = {
        line: times
        for line, times in (result - new).items()
        if line in removed or get_close_matches(_NUMBER.sub("0", line), similar_to, 1, _SIMILARITY)
    }
    return ((result - release) - (new - old)) | Counter(kept)
