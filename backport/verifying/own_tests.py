"""Finds the tests that a pick adds or changes, and tells whether a resolution keeps them and the release's."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from backport.validating.pr_steps import functions_of
from backport.verifying.conflicted_pick import ConflictedPick
from backport_validators.python.statements import Function
from backport_validators.system.git_trees import Change, Tree

_CHECKING_CALL = re.compile(r"assert|raises|warns|match_lines", re.IGNORECASE)
_Functions = dict[str, Function]  # by the name that each has in a test's id


class OwnTests:
    """The pick's own tests are those of its source commit, so a candidate cannot bring its own proof."""

    def __init__(self, pick: ConflictedPick) -> None:
        self._pick = pick
        change = Change(pick.git, *pick.span)
        self._former = {path: old for path, old in change.written.items() if pick.layout.is_test(path)}
        self._after = _read(change.head, self._former)
        self._before = _read(
            change.base, filter(pick.layout.is_test, [*filter(None, self._former.values()), *change.removed])
        )
        remaining = {old: self._after[new] for new, old in self._former.items() if new in self._after}
        self._changed = {
            path: [name for name, node in functions.items() if _differs(node, self._earlier(path, name))]
            for path, functions in self._after.items()
        }
        #: The names of the functions that the pick changes or removes.
        self.touched = {
            name
            for path, functions in self._before.items()
            for name, node in functions.items()
            if _differs(node, remaining.get(path, {}).get(name))
        }

    def ids_in(self, tree: Tree) -> list[str]:
        """Returns the tests' ids in that tree. A file stands for its tests if the pick changes only what they share."""
        found, ids = self._functions_in(tree), []
        for path, names in self._changed.items():
            tests = [name for name in names if _is_test(name)]
            homes = {name: home for name in tests if (home := self._home(path, name, found))}
            ids += [home if _is_inherited(name, tree, home) else f"{home}::{name}" for name, home in homes.items()]
            ids += [path] if not tests and path in found else []
        return list(dict.fromkeys(ids))

    def losses(self, tree: Tree) -> Iterator[str]:
        """Yields a sentence for each test or assertion, of the pick or of the release, that the tree lacks."""
        found = self._functions_in(tree)
        for path, names in self._changed.items():
            for name in names:
                earlier, home = self._earlier(path, name), self._home(path, name, found)
                wanted = _assertions(self._after[path][name]) - _assertions(earlier)
                if home and (lost := wanted - _assertions(found[home][name])):
                    yield f"{home}::{name} lacks `{next(iter(lost))}`, which the pick adds."
                elif not home and not earlier and _is_test(name):
                    yield f"It lacks {path}::{name}, which the pick adds."
        change = Change(tree.git, self._pick.head, tree.commit)
        now_at = {old: new for new, old in change.written.items() if old}
        for path, functions in _read(
            change.base, filter(self._pick.layout.is_test, [*now_at, *change.removed])
        ).items():
            if path in self._before and path not in self._former.values():
                continue  # The pick deletes the file.
            for name in (name for name in functions if name not in self.touched):
                node = found.get(now_at.get(path, ""), {}).get(name)
                if node is None and _is_test(name):
                    yield f"It removes the release's {path}::{name}."
                elif node and (lost := _assertions(functions[name]) - _assertions(node)):
                    yield f"The release's {path}::{name} loses `{next(iter(lost))}`."

    def _earlier(self, path: str, name: str) -> Function | None:
        return self._before.get(self._former[path] or "", {}).get(name)

    def _functions_in(self, tree: Tree) -> dict[str, _Functions]:
        changed = self._pick.repository.changed_between(self._pick.head, tree.commit)
        return _read(tree, {*self._former, *filter(self._pick.layout.is_test, changed)})

    def _home(self, path: str, name: str, found: dict[str, _Functions]) -> str | None:
        """Returns the file that has a function of `path`, which may have another name on the release."""
        homes = (path, *(other for other in sorted(found) if other not in self._former))
        return next((home for home in homes if name in found.get(home, ())), None)


def _read(tree: Tree, paths: Iterable[str]) -> dict[str, _Functions]:
    return {path: functions_of(source) for path, source in tree.read(paths).items()}


def _differs(node: Function, other: Function | None) -> bool:
    return other is None or ast.dump(node) != ast.dump(other)


def _is_test(name: str) -> bool:
    return name.rpartition("::")[2].startswith("test")


def _is_inherited(name: str, tree: Tree, path: str) -> bool:
    """Whether the test is in a base class or a mixin, so that it runs under the names of other classes."""
    owner = name.rpartition("::")[0].rpartition("::")[2].encode()
    return bool(owner and re.search(rb"\bclass \w+\([^)]*\b%b\b" % owner, tree.read([path])[path]))


def _assertions(function: Function | None) -> Counter[str]:
    return Counter(
        ast.unparse(node)
        for node in (ast.walk(function) if function else ())
        if isinstance(node, ast.Assert)
        or (isinstance(node, ast.Call) and _CHECKING_CALL.search(ast.unparse(node.func)))
    )
