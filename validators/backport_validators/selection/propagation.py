"""Follows a change to everything that uses it."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple, Protocol

from backport_validators.selection.import_side_effects import ON_IMPORT, ImportSideEffects, Node
from backport_validators.selection.module_graph import ModuleGraph, prefixes
from backport_validators.selection.reverse_index import USES, ReverseIndex, Use
from backport_validators.selection.scanning import statements
from backport_validators.selection.scanning.module_summary import EVERY_NAME, Unit
from backport_validators.selection.scanning.references import SUBCLASSES
from backport_validators.selection.scanning.statements import MODULE_GETATTR, StatementKind

AS_FILE = "<file>"  # for those who know it by its path
_STRIDE = 16  # Asking whether everything is chosen costs more than following a node.
_AHEAD = 48  # nodes whose users are outlined together
_EVALUATED_KINDS = statements.VALUE_KINDS | {StatementKind.ALTERATION}


class Link(NamedTuple):
    """Why a node is affected: it `verb` its `cause`. Without a cause, the series `verb` it."""

    verb: str
    cause: Node | None
    distance: int


CHANGED, REMOVED = Link("changes", None, 0), Link("removes", None, 0)
Absorbs = Callable[[str, Unit, Link], bool]  # tells the statements whose users need not be followed


class ImplicitUses(Protocol):
    """Knows the uses that no import shows. `PytestLinks` implements it."""

    def users(self, propagation: "Propagation", node: Node) -> Iterable[Use]: ...

    def on_affected(self, propagation: "Propagation", node: Node) -> None: ...

    def is_leaf(self, path: str) -> bool: ...


class Propagation:
    """Finds what is affected, breadth first, so that each link lies on a shortest chain."""

    def __init__(self, modules: ModuleGraph, implicit: ImplicitUses, absorbs: Absorbs | None = None) -> None:
        self._absorbs = absorbs
        self.modules = modules
        self.effects = ImportSideEffects(modules)
        self.uses = ReverseIndex(modules, implicit.is_leaf)
        self.links: dict[Node, Link] = {}
        self.first_use: dict[str, Link] = {}  # of each file that has an affected statement
        self.run_on_import: dict[str, Link] = {}  # the same for statements that may fail when it is imported
        self.calls_on_import: dict[str, Link] = {}  # and for those of them that are certain to call something
        self._implicit = implicit
        self._waiting: deque[Node] = deque()
        self._done: set[tuple[str, int]] = set()

    def add(self, node: Node, link: Link) -> None:
        if node not in self.links:
            self.links[node] = link
            self._waiting.append(node)
            self._implicit.on_affected(self, node)
            if node.name == ON_IMPORT:
                self._add_certain_importers(node)

    def add_unit(self, path: str, unit: Unit, link: Link) -> None:
        if (path, id(unit)) in self._done or (self._absorbs and self._absorbs(path, unit, link)):
            return
        self._done.add((path, id(unit)))
        if not unit.needed:
            self._note_use(path, link)
        if unit.kind is StatementKind.DOCTESTS:
            return
        if unit.kind is StatementKind.IMPORT and link.verb == USES and link.cause and self._is_removed(link.cause):
            self.add(Node(path, ON_IMPORT), link)
        if unit.kind in statements.CLASS_KINDS or unit.kind in _EVALUATED_KINDS or unit.decorators or unit.calls:
            self.run_on_import.setdefault(path, link)
        if unit.kind in _EVALUATED_KINDS and unit.calls:
            self.calls_on_import.setdefault(path, link)
        nodes = [Node(path, name) for name in unit.names or [f"<statement {unit.digest}>"]]
        for node in nodes:
            self.add(node, link)
        for node in sorted(self.effects.of(path, unit)):
            self.add(node, Link("runs" if node.name == ON_IMPORT else "is given", nodes[0], link.distance + 1))
        if unit.calls and unit.kind in statements.CLASS_KINDS and self.modules.with_word(SUBCLASSES):
            # `Base.__subclasses__()` finds the class without naming it.
            classes = [unit, *(base.unit for base in self.effects.bases(path, unit))]
            bases = {name.lstrip(":").rpartition(".")[2] for child in classes for name in child.calls}
            for word in (SUBCLASSES, *sorted(f"{base}.{SUBCLASSES}" for base in bases)):
                self._follow(nodes[0], self.uses.with_word(word, "may find", self.modules.with_word(SUBCLASSES)))

    def run(self, is_settled: Callable[[], bool]) -> None:
        """Follows the waiting nodes. Once no more can be chosen, it follows only what the series itself changes."""
        settled, followed = False, 0
        while self._waiting:
            settled = settled or (followed % _STRIDE == 0 and is_settled())
            if not settled and followed % _AHEAD == 0:
                self._look_ahead()
            node = self._waiting.popleft()
            followed += 1
            if settled and (self.links[node].cause or node.name == ON_IMPORT):
                continue
            if node.name == ON_IMPORT:
                self._follow_import(node)
            elif node.name != AS_FILE:
                self._follow_name(node)
            self._follow(node, self._implicit.users(self, node))

    def _look_ahead(self) -> None:
        names = []
        for path, name in islice(self._waiting, _AHEAD):
            if name != AS_FILE:
                suffix = "" if name == ON_IMPORT else f".{name}"
                names += [module + suffix for module in self.modules.names.get(path, ())]
        self.uses.prefetch(names)

    def _note_use(self, path: str, link: Link) -> None:
        if path not in self.first_use or link.distance < self.first_use[path].distance:
            self.first_use[path] = link

    def _add_certain_importers(self, start: Node) -> None:
        """Adds the modules that are certain to import `start` at once: that takes no outline, and may settle all."""
        found = [start]
        for node in found:
            self._note_use(node.path, self.links[node])
            for path in sorted(self.modules.importers(node.path, certain=True)):
                if (importer := Node(path, ON_IMPORT)) not in self.links:
                    self.links[importer] = Link("imports", node, self.links[node].distance + 1)
                    found.append(importer)
                    self._implicit.on_affected(self, importer)
        self._waiting += found[1:]

    def _is_removed(self, node: Node) -> bool:
        """Tells whether the series removes the name, also if it comes through star imports."""
        while (cause := self.links[node].cause) and cause.name == node.name:
            node = cause
        return self.links[node] is REMOVED

    def _follow(self, node: Node, uses: Iterable[Use]) -> None:
        distance = self.links[node].distance + 1
        for path, unit, verb in uses:
            link = Link(verb, node, distance)
            if unit is None:
                self._note_use(path, link)
                self.add(Node(path, AS_FILE), link)
            elif unit.names == [EVERY_NAME] and unit.kind in statements.IMPORT_KINDS:
                self.add(Node(path, ON_IMPORT), link)  # The condition that it stands under is affected.
            else:
                self.add_unit(path, unit, link)

    def _follow_name(self, node: Node) -> None:
        path, name = node
        link, defined = self.links[node], self.effects.defined(path)
        self.add(Node(path, AS_FILE), Link("holds", node, link.distance))
        named, wholesale = self.uses.in_module(path, name), []
        for module in self.modules.names.get(path, ()):
            named += self.uses.of(f"{module}.{name}")
            if name == MODULE_GETATTR:  # It serves every name that the module does not define itself.
                for asked, uses in self.uses.by_name(module).items():
                    if all(unit.kind in statements.IMPORT_KINDS for unit in defined.get(asked, ())):
                        named += uses
            wholesale += self.uses.take_wholesale(module, path)
            self._follow_stars(node, f"{module}.{name}")
        self._follow(node, named + wholesale)
        own = defined.get(name, [])
        if all(use.unit in own for use in named) and any(self.effects.is_found_by_others(path, unit) for unit in own):
            self.add(Node(path, ON_IMPORT), Link("runs", node, link.distance + 1))

    def _follow_stars(self, node: Node, dotted: str) -> None:
        """Follows a name through star imports, which take the names of a module and the modules of a package."""
        link = Link(USES, node, self.links[node].distance + 1)
        for taken in prefixes(dotted):
            origin, _, name = taken.rpartition(".")
            for use in self.uses.star_imports(origin):
                self.add(Node(use.path, ON_IMPORT if name == MODULE_GETATTR else name), link)
                # pytest collects the tests and fixtures that a file imports.
                is_test_code = "test" in name.lower() or self.modules.layout.supports_tests(node.path)
                if is_test_code or any(unit.kind is StatementKind.FIXTURE for unit in self.effects.origins(node)):
                    self._note_use(use.path, link)

    def _follow_import(self, node: Node) -> None:
        distance = self.links[node].distance
        self.add(Node(node.path, AS_FILE), Link("holds", node, distance))
        for module in self.modules.names.get(node.path, ()):
            using, loading = self.uses.of(module), self.uses.loading(module)
            for use in loading:
                if use.unit and use.unit.kind is StatementKind.IMPORT:
                    self.add(Node(use.path, ON_IMPORT), Link("imports", node, distance + 1))
            later = [use._replace(verb="imports") for use in (*loading, *using) if not use.is_import]
            self._follow(node, later + self.uses.take_wholesale(module, node.path))
