"""Chooses the files in which a change may have altered a flag, a variable or a route."""

import ast
import re
from collections.abc import Collection, Iterator

from backport_validators.checks.compatibility.interface.modules import Module, Modules
from backport_validators.checks.compatibility.interface.routes import included_routers
from backport_validators.system.git_trees import Change

# A file without these texts declares nothing, which saves walking its syntax.
FLAGS = re.compile(rb"add_argument|add_?option|add_parser|\bclick\b|\btyper\b|\.command\(")
VARIABLES = re.compile(rb"environ\b|getenv|envvar|environment_variables|env\w*\(\s*[\"'A-Z]")
ROUTES = re.compile(
    rb"@[\w.]+\.(?:get|post|put|patch|delete|head|options|websocket)\(|router?\(|blueprint\(|url_rule\("
)


def may_declare(module: Module) -> bool:
    return any(marker.search(module.source) for marker in (FLAGS, VARIABLES, ROUTES))


class Scope:
    """`paths` are the changed files that are for users, and the files that use a constant which those change."""

    def __init__(self, change: Change) -> None:
        self.sides = self.base, self.head = Modules(change.base), Modules(change.head)
        changed = {path for path in change.paths if path.endswith(".py") and self.head.layout.is_shipped(path)}
        # A new file that declares nothing matters only where another uses it, and is read then.
        changed -= {each.path for each in self.head.read(changed - change.base.files.keys()) if not may_declare(each)}
        sides = (("base", self.base), ("head", self.head))
        # For each file that cannot be parsed, the last side on which that is so.
        self.unparsed = {
            each.path: (name, each) for name, side in sides for each in side.read(changed) if not each.syntax
        }
        self._left_out = set(self.unparsed)
        self._left_out |= {old for new, old in change.written.items() if old and new in self._left_out}
        self._changed = changed - self._left_out
        before, after = (
            {each for module in side.read(self._changed) for each in _constants(module)} for side in self.sides
        )
        self._edited_constants = {(path, name) for path, name, _ in before - after}
        self.paths = self._changed | self.naming({name for _, name in self._edited_constants}, whole_words=True)

    def declaring(self, side: Modules, paths: Collection[str], marker: re.Pattern[bytes]) -> list[Module]:
        return [module for module in side.read(set(paths) - self._left_out) if marker.search(module.source)]

    def naming(self, words: Collection[str], *, whole_words: bool = False) -> set[str]:
        """Returns the Python files for users that hold any of these texts on head."""
        paths = self.head.layout.tree.grep(words, "*.py", whole_words=whole_words)
        return {path for path in paths if self.head.layout.is_shipped(path)}

    def router_paths(self) -> set[str]:
        """Returns the files of the routers that the touched files include, directly or through each other."""
        found: set[str] = set()
        waiting = self.paths
        while waiting:
            modules = (module for side in self.sides for module in self.declaring(side, waiting, ROUTES))
            waiting = {router.module.path for module in modules for router, _ in included_routers(module)} - found
            found |= waiting
        return found

    def causes(self, paths: Collection[str]) -> tuple[str, ...]:
        """Returns the changed files that can have altered what these files declare."""
        text = b"".join(module.source for module in self.head.read(paths))
        constants = {path for path, name in self._edited_constants if name.encode() in text}
        return tuple(sorted((self._changed.intersection(paths) | constants) or self._changed))


def _constants(module: Module) -> Iterator[tuple[str, str, str]]:
    """Yields the path, the name and the text of each assignment in the module, or in one of its classes."""
    for statement in module.syntax.body if module.syntax else ():
        owner = statement.name if isinstance(statement, ast.ClassDef) else None
        for inner in statement.body if isinstance(statement, ast.ClassDef) else [statement]:
            match inner:
                case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
                    if not name.startswith("__"):
                        yield module.path, owner or name, ast.dump(inner)
