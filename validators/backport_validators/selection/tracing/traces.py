"""Holds what the tests that passed at a commit ran there, and reads that from the line recorder's call log."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from backport_evidence.model.ids import file_of
from backport_evidence.storage import codec
from backport_validators.system.git_trees import Tree

ON_IMPORT = 0  # in place of a function's line
_EVERY_TEST = ""
_IMPORT = "import "
_ENDED, _OUTLIVED, _UNSEEN = ((kind, "", 0) for kind in ("ended", "outlived", "unseen"))


class Trace(Struct, frozen=True):
    """An owner is a test, or what serves several: a fixture, the collection of a file, the session."""

    commit: str
    tree: str
    conditions: dict[str, str]  # what else decides which code a test runs, each under a name for the user
    tests: dict[str, list[int]]  # the numbers of the owners whose work each test depends on
    ran: dict[str, list[tuple[int, list[int]]]]  # for each file, the first line of each function and its owners
    imports: dict[str, int]  # the owner that stands for each module's import


class TraceSet(Struct):
    """Traces by the name of their check, newest first. This is also what `--export-trace` writes."""

    checks: dict[str, list[Trace]]


def read_trace(log: Path, tree: Tree, conditions: Mapping[str, str], passed: Collection[str]) -> Trace | None:
    """Returns the trace of those passed tests whose every call was seen, or None if the log is not whole."""
    entries: dict[str, set[tuple[str, str, int]]] = defaultdict(set)
    try:
        for text in log.read_text().splitlines():
            owner, more = codec.decode(text, tuple[str, list[tuple[str, str, int]]])
            entries[owner].update(more)
    except (OSError, ValueError):
        return None
    numbers = {owner: number for number, owner in enumerate(dict.fromkeys([_EVERY_TEST, *entries]))}
    imports: dict[str, int] = {}
    ran: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for owner, own in entries.items():
        # A process that outlives its test may serve later ones.
        shared_kinds = ("shared", "child") if _OUTLIVED in own else ("shared",)
        for kind, path, line in own:
            if kind.startswith(_IMPORT):
                ran[path][line].add(imports.setdefault(kind.removeprefix(_IMPORT), len(numbers) + len(imports)))
            elif kind in ("ran", "child", "shared", "imported"):
                owners = ran[path][line]
                # Collection runs in any case, and what an import made is traced back through `imports`.
                if not (kind == "imported" if owner == _EVERY_TEST else line == ON_IMPORT and owner in tree.files):
                    owners.add(numbers[_EVERY_TEST if kind in shared_kinds else owner])
    unseen = {owner for owner, own in entries.items() if _UNSEEN in own}
    tests = {}
    for test in (test for test in passed if "::" in test and entries[test] & {_ENDED, _OUTLIVED}):
        serving = {test, file_of(test), _EVERY_TEST, *(owner for kind, owner, _ in entries[test] if kind == "uses")}
        if serving.isdisjoint(unseen):
            tests[test] = [numbers[owner] for owner in serving if owner in numbers]
    listed = {path: [(line, sorted(owners)) for line, owners in lines.items()] for path, lines in ran.items()}
    return Trace(tree.commit, tree.git.tree_id(tree.commit), dict(conditions), tests, listed, imports)
