"""The built-in rules, in the order in which they are tried.

A rule for a kind of conflicted file is a function in `RULES`. It takes the context and the path. It returns a
`Proposal`, or None to pass the file to the next rule, or raises `NoRuleError` to leave the file to a person.
`content.both_changed` resolves or gives up on every file that both sides changed, so put a rule for those before it.

A rule for one hunk of a text file is a branch of `content.ContentMerge._merge_hunks`. It gives the hunk's lines and
records a `RuleUse`, whose name must be in `content._BOLDNESS`.

Either kind needs a row in the manual's table of rules and a test in tests/resolving/test_rules.py.
"""

from collections.abc import Callable

from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import only_inserts
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.proposal import File, NoRuleError, Proposal, describe_lines
from backport.resolving.base.three_way import split_lines
from backport.resolving.rules import changelogs, content, moved_code


def both_added(context: ConflictContext, path: str) -> Proposal | None:
    """Takes the longer version of a file that both sides add, if it holds the other."""
    if context.stages[path] != {"2": context.release.files.get(path), "3": context.source.files.get(path)}:
        return None
    _, release, source = context.require_versions(path)
    for shorter, longer in ((source, release), (release, source)):
        if only_inserts(split_lines(shorter), split_lines(longer)):
            return Proposal("both-added", False, {path: File(context.mode(path), longer)})
    raise NoRuleError("Both sides add their own version of the file.")


def deleted_file(context: ConflictContext, path: str) -> Proposal | None:
    """Deletes a file that the pick deletes, although the release's version differs."""
    if context.sides(path) != {"base", "release"} or path not in context.release.files or path in context.source.files:
        return None
    base, release = (context.text(context.stages[path][stage]) for stage in "12")
    if base is None or release is None:
        raise NoRuleError("The pick deletes it, and the release's version cannot be compared with main's.")
    known = set(split_lines(base))
    own = [line for line in non_blank(split_lines(release)) if line not in known]
    lost = (f"The pick deletes {path}, and with it the release's version of {describe_lines(own)}.",) if own else ()
    return Proposal("deleted-file", False, {path: None}, lost)


RULES: list[Callable[[ConflictContext, str], Proposal | None]] = [
    changelogs.new_entries,
    content.both_changed,
    both_added,
    moved_code.absent_file,
    deleted_file,
    moved_code.renamed_folder,
]


class BuiltinRules:
    name = "the built-in rules"

    def __init__(self, context: ConflictContext) -> None:
        self._context = context

    def propose(self, path: str) -> Proposal:
        for rule in RULES:
            if proposal := rule(self._context, path):
                return proposal
        raise NoRuleError("No rule decides where a file belongs.")
