"""From what has changed to everything that uses it."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple, Protocol

from backport_validators.selection.import_side_effects import ON_IMPORT, ImportSideEffects, Node
from backport_validators.selection.module_graph import ModuleGraph, prefixes
from backport_validators.selection.reverse_index import ReverseIndex, Use
from backport_validators.selection.scanning.module_summary import EVERY_NAME, Unit
from backport_validators.selection.scanning.references import SUBCLASSES
from backport_validators.selection.scanning.statements import MODULE_GETATTR, StatementKind

AS_FILE = "<file>"  # for those who know it by its path
_STRIDE = 16  # Asking whether everything is chosen costs more than following a node.
_AHEAD = 48


class Link(NamedTuple):
    """Why a node is affected: it `verb` its `cause`. Without a cause, the series `verb` it."""

    verb: str
    cause: Node | None
    distance: int


Absorbs = Callable[[str, Unit, Link], bool]


class ImplicitUses(Protocol):
    """Knows the uses that Python does not."""

    def users(self, spread: "Propagation", node: Node) -> Iterable[Use]: ...

    def notice(self, spread: "Propagation", node: Node) -> None: ...

    def is_leaf(self, path: str) -> bool: ...


class Propagation:
    """Breadth first, so that each link lies on a shortest chain. It ends at the statements that `absorbs` takes."""

    def __init__(self, modules: ModuleGraph, others: ImplicitUses, absorbs: Absorbs | None = None) -> None:
        self._absorbs = absorbs
        self.modules = modules
        self.effects = ImportSideEffects(modules)
        self.uses = ReverseIndex(modules, others.is_leaf)
        self.links: dict[Node, Link] = {}
        self.first_use: dict[str, Link] = {}  # of each file that has an affected statement
        self.run_on_import: dict[str, Link] = {}  # the same for statements that may fail when it is imported
        self.calls_on_import: dict[str, Link] = {}  # and for those of them that are certain to call something
        self._others = others
        self._waiting: deque[Node] = deque()
        self._done: set[tuple[str, int]] = set()

    def add(self, node: Node, link: Link) -> None:
        if node not in self.links:
            self.links[node] = link
            self._waiting.append(node)
            self._others.notice(self, node)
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
        if unit.kind is StatementKind.IMPORT and link.verb == "uses" and self._is_removed(link.cause):
            self.add(Node(path, ON_IMPORT), link)
        if (
            StatementKind.CLASS <= unit.kind <= StatementKind.VALUE
            or unit.kind is StatementKind.ALTERATION
            or unit.decorators
            or unit.calls
        ):
            self.run_on_import.setdefault(path, link)
        if unit.kind in (StatementKind.OBJECT, StatementKind.VALUE, StatementKind.ALTERATION) and unit.calls:
            self.calls_on_import.setdefault(path, link)
        nodes = [Node(path, name) for name in unit.names or [f"<statement {unit.digest}>"]]
        for node in nodes:
            self.add(node, link)
        for node in sorted(self.effects.of(path, unit)):
            self.add(node, Link("runs" if node.name == ON_IMPORT else "is given", nodes[0], link.distance + 1))
        if (
            unit.calls
            and unit.kind in (StatementKind.CLASS, StatementKind.REGISTRY)
            and self.modules.with_word(SUBCLASSES)
        ):
            ancestors = [unit, *(each.unit for each in self.effects.bases(path, unit))]
            names = sorted(
                {f"{name.lstrip(':').rpartition('.')[2]}.{SUBCLASSES}" for each in ancestors for name in each.calls}
            )
            for word in (SUBCLASSES, *names):
                self._follow(nodes[0], self.uses.with_word(word, "may find", self.modules.with_word(SUBCLASSES)))

    def run(self, is_settled: Callable[[], bool]) -> None:
        """Stops early when nothing more can be chosen, but not before the direct users are known."""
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
            self._follow(node, self._others.users(self, node))

    def _look_ahead(self) -> None:
        coming = (node for node in islice(self._waiting, _AHEAD) if node.name != AS_FILE)
        self.uses.expect(
            module if name == ON_IMPORT else f"{module}.{name}"
            for path, name in coming
            for module in self.modules.names.get(path, ())
        )

    def _note_use(self, path: str, link: Link) -> None:
        if path not in self.first_use or link.distance < self.first_use[path].distance:
            self.first_use[path] = link

    def _add_certain_importers(self, start: Node) -> None:
        """At once, because it takes no outline and may settle everything."""
        found = [start]
        for node in found:
            self._note_use(node.path, self.links[node])
            for path in sorted(self.modules.importers(node.path, certain=True)):
                if (importer := Node(path, ON_IMPORT)) not in self.links:
                    self.links[importer] = Link("imports", node, self.links[node].distance + 1)
                    found.append(importer)
                    self._others.notice(self, importer)
        self._waiting += found[1:]

    def _is_removed(self, node: Node | None) -> bool:
        """Also through star imports."""
        link = self.links[node] if node else None
        if node and link and link.cause:
            return link.cause.name == node.name and self._is_removed(link.cause)
        return link is not None and link.verb == "removes"

    def _follow(self, node: Node, uses: Iterable[Use]) -> None:
        distance = self.links[node].distance + 1
        for path, unit, verb in uses:
            link = Link(verb, node, distance)
            if unit is None:
                self._note_use(path, link)
                self.add(Node(path, AS_FILE), link)
            elif unit.names == [EVERY_NAME] and unit.kind in (StatementKind.IMPORT, StatementKind.HINT):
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
            for asked, uses in self.uses.by_name(module).items() if name == MODULE_GETATTR else ():
                named += (
                    uses
                    if all(each.kind in (StatementKind.IMPORT, StatementKind.HINT) for each in defined.get(asked, ()))
                    else []
                )
            wholesale += self.uses.take_wholesale(module, path)
            self._follow_stars(node, f"{module}.{name}")
        self._follow(node, named + wholesale)
        own = defined.get(name, [])
        if all(use.unit in own for use in named) and any(self.effects.is_found_by_others(path, each) for each in own):
            self.add(Node(path, ON_IMPORT), Link("runs", node, link.distance + 1))

    def _follow_stars(self, node: Node, dotted: str) -> None:
        """A star import takes the names of a module, and the modules of a package."""
        link = Link("uses", node, self.links[node].distance + 1)
        for taken in prefixes(dotted):
            origin, _, name = taken.rpartition(".")
            for use in self.uses.star_imports(origin):
                self.add(Node(use.path, ON_IMPORT if name == MODULE_GETATTR else name), link)
                # pytest collects the tests and fixtures that a file imports.
                is_test_code = "test" in name.lower() or self.modules.layout.supports_tests(node.path)
                if is_test_code or any(each.kind is StatementKind.FIXTURE for each in self.effects.origins(node)):
                    self._note_use(use.path, link)

    def _follow_import(self, node: Node) -> None:
        distance = self.links[node].distance
        self.add(Node(node.path, AS_FILE), Link("holds", node, distance))
        for module in self.modules.names.get(node.path, ()):
            using, loading = self.uses.of(module), self.uses.loading(module)
            for use in loading:
                if use.unit and use.unit.kind is StatementKind.IMPORT:
                    self.add(Node(use.path, ON_IMPORT), Link("imports", node, distance + 1))
            later = [each._replace(verb="imports") for each in (*loading, *using) if not each.is_import]
            self._follow(node, later + self.uses.take_wholesale(module, node.path))
