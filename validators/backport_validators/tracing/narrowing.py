"""Spares the test files that passed at an earlier commit, and ran nothing that has changed since."""

from collections.abc import Collection, Iterator, Sequence

from backport_validators.layout import Layout
from backport_validators.memo import Memo, digest
from backport_validators.selection import Selection, reached_tests
from backport_validators.tracing.edits import Body, edits
from backport_validators.tracing.traces import History, Lines, Trace
from backport_validators.trees import Change


class Traces:
    """`conditions` stands for all that a test's course depends on, apart from the commit and the check."""

    def __init__(self, memo: Memo, conditions: str) -> None:
        self._memo = memo
        self._conditions = conditions
        self._answers: dict[tuple[str, str], Selection] = {}

    def note(self, check: object, trace: Trace, ran: set[str]) -> None:
        self._memo.note(self._key(check), self._history(check).after(trace, ran))

    def narrowed(
        self, check: object, found: Selection, layout: Layout, arguments: Sequence[str], needed: Collection[str]
    ) -> Selection:
        """The tests of `needed` run in any case. A run's own trace does not alter the answer that it was given."""
        key = self._key(check), layout.tree.commit
        if key not in self._answers:
            reasons, only_imported = dict(found.reasons), dict(found.only_imported)
            open_to_it = set(found.tests).difference(needed, only_imported)
            for trace in self._history(check).traces:
                for file, modules in spared(trace, open_to_it, layout, arguments):
                    only_imported[file] = modules
                    reasons[file] = f"is only imported: it passed at {trace.commit[:8]}, and ran no changed code"
            tests = sorted(found.tests, key=only_imported.__contains__)
            self._answers[key] = found._replace(tests=tests, reasons=reasons, only_imported=only_imported)
        return self._answers[key]

    def _key(self, check: object) -> str:
        return digest("traces", self._conditions, check)

    def _history(self, check: object) -> History:
        return self._memo.recall(self._key(check), History) or History()


def spared(trace: Trace, files: set[str], layout: Layout, arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each with the modules whose code it ran, and whose import may now fail. It is spared only if they load."""
    git, files = layout.tree.git, files.intersection(trace.files)
    if not files or not git.commit_id(trace.commit):
        return
    change = Change(git, trace.commit, layout.tree.commit)
    edited = [path for path, old in change.written.items() if path == old and path.endswith(".py")]
    before, after = change.base.read(edited), change.head.read(edited)
    bodies: dict[str, list[Body]] = {}
    explained: dict[str, set[str]] = {}
    to_import = set(edited)
    for path, found in edits(before, after).items():
        local = {name: each for name, each in found.bodies.items() if all(_is_seen(trace, path, it) for it in each)}
        bodies[path] = [body for each in local.values() for body in each]
        explained[path] = found.unused.union(local)
        to_import -= {path} if found.imports_alike else set()
    for file in sorted(files - reached_tests(change, layout, arguments, explained)):
        ran = trace.files[file]
        if not any(_has_run(ran, path, body) for path, each in bodies.items() for body in each):
            yield file, sorted(to_import.intersection(ran))


def _is_seen(trace: Trace, path: str, body: Body) -> bool:
    """Whether the trace tells all the test files that the function serves."""
    if _has_run(trace.shared, path, body):
        return False
    return not body.may_be_compiled or any(_has_run(each, path, body) for each in trace.files.values())


def _has_run(ran: Lines, path: str, body: Body) -> bool:
    return any(line in body.lines for line in ran.get(path, ()))
