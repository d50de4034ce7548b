"""Follows a change to everything that uses it.

A use by a computed name, such as a lookup in a registry, may reach the change or any of its neighbours. Such lookups
are put aside until `follow_lookups` is called.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Protocol

from backport_validators.selection.import_side_effects import ON_IMPORT, ImportSideEffects, Node
from backport_validators.selection.methods import method_callers
from backport_validators.selection.module_graph import ModuleGraph, prefixes
from backport_validators.selection.reverse_index import USES, ReverseIndex, Use
from backport_validators.selection.scanning import units
from backport_validators.selection.scanning.units import EVERY_NAME, MODULE_GETATTR, SUBCLASSES, Unit, UnitKind
from backport_validators.system.git import to_bytes

AS_FILE = "<file>"  # for those who know it by its path
_IS_GIVEN = "is given"
_MOST_QUOTING = 40  # test files. A string that is more common than this says little.
_STRIDE = 16  # Asking whether everything is chosen costs more than following a node.
_EVALUATED_KINDS = units.VALUE_KINDS | {UnitKind.ALTERATION}


class Link(NamedTuple):
    """Why a node is affected: it `verb` its `cause`. Without a cause, the series `verb` it."""

    verb: str
    cause: Node | None
    distance: int


CHANGED, ADDED, REMOVED = Link("changes", None, 0), Link("adds", None, 0), Link("removes", None, 0)


class ImplicitUses(Protocol):
    """Knows the uses that no import shows. `PytestLinks` implements it."""

    def follow(self, propagation: "Propagation", node: Node) -> None: ...


class Propagation:
    """Finds what is affected, breadth first. The users of a unit that `stops_at` accepts are not followed."""

    def __init__(
        self, modules: ModuleGraph, implicit: ImplicitUses, stops_at: Callable[[str, Unit, Link], bool] | None = None
    ) -> None:
        self.modules = modules
        self.effects = ImportSideEffects(modules)
        self.uses = ReverseIndex(modules)
        self.links: dict[Node, Link] = {}
        self.first_use: dict[str, Link] = {}  # of each file that has an affected unit
        self.using: set[str] = set()  # those of the files that use something affected, and are not just changed
        self.run_on_import: dict[str, Link] = {}  # the same for units that may fail when the file is imported
        self.calls_on_import: list[tuple[str, Unit, Link]] = []  # the values among them that call something
        self.everywhere: Node | None = None  # something affected that any test may run
        self._implicit = implicit
        self._stops_at = stops_at
        self._waiting: deque[Node] = deque()
        self._lookups: list[Callable[[], None]] | None = []
        self.affected: dict[tuple[str, int], Unit] = {}
        self._asked: set[tuple[str, str]] = set()

    def add(self, node: Node, link: Link) -> None:
        if node not in self.links:
            self.links[node] = link
            self._waiting.append(node)

    def add_unit(self, path: str, unit: Unit, link: Link) -> None:
        if link.cause and not unit.is_needed:
            self.using.add(path)
        if (path, id(unit)) in self.affected or (self._stops_at and self._stops_at(path, unit, link)):
            return
        self.affected[path, id(unit)] = unit
        if not unit.is_needed:
            self.note_use(path, link)
        if unit.kind is UnitKind.DOCTESTS:
            return
        if unit.kind is UnitKind.DATA:
            self.add(Node(path, AS_FILE), link)
            return
        if unit.kind is UnitKind.IMPORT and link.verb == USES and link.cause and self._is_removed(link.cause):
            self.add(Node(path, ON_IMPORT), link)
        if unit.kind in units.CLASS_KINDS or unit.kind in _EVALUATED_KINDS or unit.decorators or unit.calls:
            self.run_on_import.setdefault(path, link)
        if unit.kind in _EVALUATED_KINDS and unit.calls:
            self.calls_on_import.append((path, unit, link))
        nodes = [Node(path, name) for name in unit.names or [f"<statement {unit.line} {unit.keys}>"]]
        for node in nodes:
            self.add(node, link)
        self._add_effects(nodes[0], unit, link)
        if unit.calls and unit.kind in units.CLASS_KINDS and (finders := self.modules.words.having(SUBCLASSES)):
            # `Base.__subclasses__()` finds the class without naming it.
            classes = [unit, *(base.unit for base in self.effects.bases(path, unit))]
            bases = {name.lstrip(":").rpartition(".")[2] for child in classes for name in child.calls}
            for word in (SUBCLASSES, *sorted(f"{base}.{SUBCLASSES}" for base in bases)):
                self.follow(nodes[0], self.uses.with_word(word, "may find", finders))

    def follow(self, node: Node, uses: Iterable[Use]) -> None:
        for use in uses:
            # A re-export takes the change no further from its tests.
            link = Link(use.verb, node, self.links[node].distance + (not use.is_import))
            if use.is_import and use.unit.names == [EVERY_NAME]:
                self.add(Node(use.path, ON_IMPORT), link)  # The condition that it stands under is affected.
            else:
                self.add_unit(use.path, use.unit, link)

    def files_behind(self, links: Iterable[Link]) -> set[str]:
        """Returns the files that lie on the chains from these links to the change."""
        seen: set[Node] = set()
        for link in links:
            while link.cause and link.cause not in seen:
                seen.add(link.cause)
                link = self.links[link.cause]
        return {node.path for node in seen if node.name != AS_FILE}

    def add_everywhere(self, node: Node) -> None:
        self.everywhere = self.everywhere or node

    def as_lookup(self, action: Callable[[], None], *, only_if: bool = True) -> None:
        """Does something once lookups are followed, or at once if the condition does not hold."""
        if self._lookups is None or not only_if:
            action()
        else:
            self._lookups.append(action)

    def follow_lookups(self) -> None:
        actions, self._lookups = self._lookups or [], None
        for action in actions:
            action()

    def note_use(self, path: str, link: Link) -> None:
        if path not in self.first_use or link.distance < self.first_use[path].distance:
            self.first_use[path] = link

    def run(self, is_settled: Callable[[], bool]) -> None:
        """Follows the waiting nodes. Once no more can be chosen, it follows only what is next to the change."""
        settled, followed = False, 0
        while self._waiting:
            settled = settled or (followed % _STRIDE == 0 and is_settled())
            node = self._waiting.popleft()
            followed += 1
            if settled and (self.links[node].distance or node.name == ON_IMPORT):
                continue
            self._implicit.follow(self, node)
            if node.name == ON_IMPORT:
                self.note_use(node.path, self.links[node])
                if not (settled := is_settled()):
                    self._follow_import(node)
            elif node.name[0] != "<":
                (self._follow_method if "." in node.name else self._follow_name)(node)
            if node.name != AS_FILE:
                self.add(Node(node.path, AS_FILE), Link("holds", node, self.links[node].distance))

    def _add_effects(self, node: Node, unit: Unit, link: Link) -> None:
        """Adds what a unit alters on import. An entry for code reaches most users of its registry only by a lookup."""
        is_definition = unit.kind in units.DEFINITION_KINDS
        is_entry = unit.keys and (is_definition or link is ADDED or (link.cause and self._is_code(link.cause)))
        for altered in sorted(self.effects.of(node.path, unit)):
            if altered.path != node.path and self.modules.layout.is_test(node.path):
                continue  # No test may count on what another test file leaves behind.
            given = Link("runs" if altered.name == ON_IMPORT else _IS_GIVEN, node, link.distance + 1)
            if not is_entry:
                is_lookup = altered.name == ON_IMPORT and self._only_hands_on(node.path, unit, link)
                self.as_lookup(partial(self.add, altered, given), only_if=is_lookup)
                continue
            self.as_lookup(partial(self.add, altered, given))
            direct = self._named_uses(altered) if altered.name != ON_IMPORT else []
            labels = [f" ={key} " for key in unit.keys]
            for use in direct:
                if not use.unit.keys and (self._is_test_code(use.path) or any(map(use.unit.labels.count, labels))):
                    self.follow(node, [use._replace(verb="looks up")])
        for key in unit.keys if is_entry else ():
            self.follow_quoted(node, key, with_entries=False)

    def _only_hands_on(self, path: str, unit: Unit, link: Link) -> bool:
        """Tells a statement that passes affected code to somebody, and does not call it."""
        if unit.names or not (unit.calls or unit.stores) or not link.cause:
            return False
        if not (self._is_code(link.cause) or self.links[link.cause].verb == _IS_GIVEN):
            return False
        called = self.effects.definitions(path, *unit.calls, *unit.inner_calls)
        return not any(callee.node in self.links for callee in called)

    def follow_quoted(self, node: Node, text: str, *, with_entries: bool) -> None:
        """Follows the tests, and perhaps the entries of registries, in which the text is a whole string."""
        words = self.modules.words
        files = words.matching(rb"""["']%s["']""" % re.escape(to_bytes(text)), words.having(text))
        tests = set(filter(self.modules.layout.is_test, files))
        if len(tests) <= _MOST_QUOTING:
            uses = self.uses.with_label(f"={text}", "names", files if with_entries else tests)
            self.follow(node, (use for use in uses if use.path in tests or use.unit.keys))

    def _follow_method(self, node: Node) -> None:
        link = Link("has", node, self.links[node].distance)
        owners = self.effects.defined(node.path).get(node.name.partition(".")[0], [])

        def add_class() -> None:
            for unit in owners:
                self.add_unit(node.path, unit, link)

        callers = method_callers(self.modules, self.effects, node.path, node.name)
        self.follow(node, callers)
        self.as_lookup(add_class, only_if=bool(callers))

    def _follow_name(self, node: Node) -> None:
        path, name = node
        link, defined = self.links[node], self.effects.defined(path)
        own, named = defined.get(name, []), self._named_uses(node)
        for module in self.modules.names.get(path, ()):
            if name == MODULE_GETATTR:  # It serves every name that the module does not define itself.
                for asked, uses in self.uses.by_name(module).items():
                    if all(unit.kind in units.IMPORT_KINDS for unit in defined.get(asked, ())):
                        named += uses
            self._follow_stars(node, f"{module}.{name}")
        self.follow(node, named)
        self._follow_wholesale(node)
        if any(unit.kind in units.CLASS_KINDS for unit in own) and not self._is_test_code(path):
            self.follow_quoted(node, name, with_entries=True)
        is_unnamed = all(use.unit in own or use.unit.owner == name for use in named)
        if is_unnamed and any(self.effects.is_found_by_others(path, unit) for unit in own):
            add = partial(self.add, Node(path, ON_IMPORT), Link("runs", node, link.distance + 1))
            self.as_lookup(add, only_if=self._is_code(node))

    def _named_uses(self, node: Node) -> list[Use]:
        elsewhere = (self.uses.of(module, node.name) for module in self.modules.names.get(node.path, ()))
        return [*self.uses.in_module(*node), *(use for uses in elsewhere for use in uses)]

    def _follow_wholesale(self, node: Node) -> None:
        """Follows the code that has the node's module, or a package above it, at hand as a whole."""
        for module in self.modules.names.get(node.path, ()):
            for holder in prefixes(module):
                is_package = holder != module or node.path.endswith("__init__.py")
                if self._is_first(holder, "package" if is_package else "module"):
                    action = partial(self.follow, node, self.uses.wholesale(holder))
                    self.as_lookup(action, only_if=is_package)
            package, _, last = module.rpartition(".")
            if package and last == "__main__" and self._is_first(module, "run"):  # `python -m package` runs it.
                holders = self.uses.wholesale(package)
                self.follow(node, (use._replace(verb="runs") for use in holders if " m " in use.unit.words))

    def _follow_stars(self, node: Node, dotted: str) -> None:
        """Follows a name through star imports, which take the names of a module and the modules of a package."""
        link = Link(USES, node, self.links[node].distance)
        for taken in prefixes(dotted):
            origin, _, name = taken.rpartition(".")
            for use in self.uses.star_imports(origin) if origin and self._is_first(taken, "star") else ():
                self.add(Node(use.path, ON_IMPORT if name == MODULE_GETATTR else name), link)
                # pytest collects the tests and fixtures that a file imports.
                is_for_tests = "test" in name.lower() or self._is_test_code(node.path)
                if is_for_tests or any(unit.kind is UnitKind.FIXTURE for unit in self.effects.origins(node)):
                    self.note_use(use.path, link)

    def _follow_import(self, node: Node) -> None:
        self.using.update([node.path] if self.links[node].cause else ())
        for module in self.modules.names.get(node.path, ()):
            loading = self.uses.loading(module)
            for use in loading:
                if use.unit.kind is UnitKind.IMPORT:
                    self.add(Node(use.path, ON_IMPORT), Link("imports", node, self.links[node].distance + 1))
            later = (use for use in (*loading, *self.uses.of(module)) if use.unit.kind is not UnitKind.IMPORT)
            self.follow(node, (use._replace(verb="imports") for use in later))
        self._follow_wholesale(node)

    def _is_first(self, subject: str, question: str) -> bool:
        is_first = (subject, question) not in self._asked
        self._asked.add((subject, question))
        return is_first

    def _is_test_code(self, path: str) -> bool:
        return self.modules.layout.supports_tests(path)

    def _is_code(self, node: Node) -> bool:
        """Tells a function or a class, of which diff coverage can show whether it ran."""
        return any(unit.kind in units.DEFINITION_KINDS for unit in self.effects.origins(node))

    def _is_removed(self, node: Node) -> bool:
        """Tells whether the series removes the name, also if it comes through star imports."""
        while (cause := self.links[node].cause) and cause.name == node.name:
            node = cause
        return self.links[node] is REMOVED
