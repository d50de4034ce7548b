"""Finds the lines that a change leaves unable to work, by comparing what the type checker says of three commits.

A type checker says much that is wrong about untyped code. So an error counts only if base does not have it, and either
the change removed what the line uses, or the line is new and the commit that it was picked from has no such error.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from backport_validators.python.definitions import changed_names, files_using
from backport_validators.python.guards import guarded_lines
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import Layout
from backport_validators.python.type_checker import CodeError, Fault, TypeChecker
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change, Tree

_MOST_USERS = 150


class Evidence(Enum):
    REMOVED = auto()  # The change removes what the line uses, or changes its parameters.
    SOUND_ON_SOURCE = auto()  # A source commit has the line, and no such error.
    NONE = auto()  # The line is new, and no source commit has it.


class NewError(NamedTuple):
    error: CodeError
    text: str  # of its line
    evidence: Evidence


def new_errors(
    checker: TypeChecker,
    change: Change,
    sources: Sequence[str],
    roots: Iterable[str] = (),
    may_matter: Callable[[CodeError], bool] = lambda _: True,
) -> Iterator[NewError]:
    """Yields the first line of each error in each file. `roots` are the configuration's `source`.

    An error on a new line is dropped unless it `may_matter`, which can spare the check of a source commit.
    """
    names = changed_names(change)
    written = [path for path in change.written if path.endswith(".py")]
    errors = checker.errors(Layout(change.head, roots), {*written, *files_using(change, names)[:_MOST_USERS]})
    suspects = list(_suspects(change, errors, names))
    on_base = {change.written.get(found.error.path) or found.error.path for found in suspects}
    old = {(each.path, each.key) for each in checker.errors(Layout(change.base, roots), on_base)} if suspects else set()
    waiting: list[NewError] = []
    for found in suspects:
        place = change.written.get(found.error.path) or found.error.path, found.error.key
        if place not in old:
            old.add(place)
            waiting.append(found)
    yield from (found for found in waiting if found.evidence is Evidence.REMOVED)
    waiting = [found for found in waiting if found.evidence is not Evidence.REMOVED and may_matter(found.error)]
    for source in sources:
        if not waiting:
            break
        tree = Tree(change.head.git, source)
        files = _lines_of_changed_files(tree)
        there = [found for found in waiting if any(found.text in lines for lines in files.values())]
        paths = [path for path, lines in files.items() if any(found.text in lines for found in there)]
        keys = {error.key for error in checker.errors(Layout(tree, roots), paths)} if paths else set()
        sound = (found for found in there if found.error.key not in keys)
        yield from (found._replace(evidence=Evidence.SOUND_ON_SOURCE) for found in sound)
        waiting = [found for found in waiting if found not in there]
    yield from waiting


def _suspects(change: Change, errors: Sequence[CodeError], names: Iterable[str]) -> Iterator[NewError]:
    """Yields the errors that are about a changed name or on a new line, and that the code does not expect."""
    heads = change.head.read({error.path for error in errors})
    bases = change.base.read(filter(None, (change.written.get(path) for path in heads)))
    changed = set(names)
    for path, content in heads.items():
        lines = _lines(content)
        old_lines = set(_lines(bases.get(change.written[path] or "", b"")) if path in change.written else lines)
        found = []
        for error in (error for error in errors if error.path == path):
            text = lines[min(error.line, len(lines)) - 1]
            used = (
                error.owner.removesuffix(".__init__").removesuffix(".__call__")
                if error.fault is Fault.CALL
                else error.name
            )
            if text not in old_lines:
                found.append(NewError(error, text, Evidence.NONE))
            elif changed & {used.rpartition(".")[2], error.name}:  # A parameter may be a base class's field.
                found.append(NewError(error, text, Evidence.REMOVED))
            elif error.fault is Fault.CALL and path in change.written:
                found.append(NewError(error, text, Evidence.NONE))  # Another of the call's lines may be new.
        if found and (module := parse_module(content)):
            guarded = guarded_lines(module)
            yield from (each for each in found if each.error.line not in guarded or each.error.fault is Fault.SYNTAX)
        else:  # It has conflict markers, or is too new for our own Python.
            yield from (each for each in found if each.error.fault is Fault.SYNTAX)


def _lines_of_changed_files(source: Tree) -> dict[str, set[str]]:
    listing = ("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--diff-merges=first-parent", source.commit)
    paths = (path for path in source.git.fields(*listing) if path.endswith(".py"))
    return {path: set(_lines(content)) for path, content in source.read(paths).items()}


def _lines(content: bytes) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n|\r|\n", to_text(content))]
