"""Reports the flags, variables and routes that a change takes away or alters."""

import ast
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from posixpath import basename

from backport_evidence.text import first_few
from backport_evidence.verdicts.compatibility import Incompatibility, Severity
from backport_validators.checks.compatibility.interface.declarations import Command, Declaration, Pair
from backport_validators.checks.compatibility.interface.flag_changes import flag_pairs, flags
from backport_validators.checks.compatibility.interface.modules import Module
from backport_validators.checks.compatibility.interface.routes import MOUNTS, route_pairs, routes
from backport_validators.checks.compatibility.interface.scope import FLAGS, ROUTES, VARIABLES, Scope, may_declare
from backport_validators.checks.compatibility.interface.variables import is_own, variable_pairs, variables
from backport_validators.system.git_trees import Change

_COMPILE = "import sys; compile(sys.stdin.buffer.read(), 'source', 'exec')"


def interface_changes(change: Change, python: Path = Path(sys.executable)) -> Iterator[Incompatibility]:
    """`python` is the project's, which may know syntax that ours does not."""
    if not any(path.endswith(".py") for path in change.paths):
        return
    scope = Scope(change)
    for side, module in scope.unparsed.values():
        if may_declare(module) and (side == "base" or _compiles(python, module)):
            yield _unchecked(side, module)
    found: dict[str, Incompatibility] = {}
    for name, old, new in (*_flags(scope), *_variables(scope), *_routes(scope)):
        declared = old or new
        if declared is None or not (what := _difference(name, old, new)):
            continue
        id = f"{declared.command.words} {name}".strip() if declared.command else name
        paths = scope.causes([each.path for each in (old, new) if each])
        detail = f"{what} ({(new or declared).path})."
        if (earlier := found.get(id)) and detail not in earlier.detail:
            detail, paths = f"{earlier.detail} {detail}", (*earlier.paths, *paths)
        elif earlier:
            continue
        found[id] = Incompatibility(id, Severity.CHANGED, detail, paths)
    yield from found.values()


def _difference(name: str, old: Declaration | None, new: Declaration | None) -> str:
    if new is None:
        return "It is no longer read" if name.startswith("$") else "It was removed"
    if old is None:
        return "It is new, and required" if new.required else ""
    if name != max((each for each in old.names if each in new.names), key=_is_main, default=name):
        return ""  # It is told under another of its names.
    changes = []
    if new.required and not old.required:
        changes.append("it is now required")
    elif old.default and new.default and not old.required and old.default.meaning != new.default.meaning:
        changes.append(f"its default changed from {old.default.shown} to {new.default.shown}")
    if new.choices and old.choices is not None:
        if lost := sorted(old.choices - new.choices):
            changes.append(f"it no longer accepts {first_few(lost, 8)}")
        elif not old.choices:
            changes.append(f"it now accepts only {first_few(sorted(new.choices), 8)}")
    sentence = ", and ".join(changes)
    return sentence[:1].upper() + sentence[1:]


def _is_main(name: str) -> bool:
    return name.startswith("--")


def _flags(scope: Scope) -> Iterator[Pair]:
    def newly_uses(path: str, shared: Command) -> bool:
        word = re.compile(rb"\b%s\b" % re.escape(shared.place.rpartition(".")[2].encode()))
        before, after = (sum(len(word.findall(each.source)) for each in side.read([path])) for side in scope.sides)
        return bool(shared.place) and after > before

    return _pairs(scope, FLAGS, flags, lambda base, head: flag_pairs(base, head, newly_uses))


def _variables(scope: Scope) -> Iterator[Pair]:
    layout = scope.base.layout
    tops = (package for package in layout.packages if layout.top_package(package) is None)
    packages = {basename(top).strip("_").partition("_")[0] for top in tops if layout.is_shipped(f"{top}/a.py")}
    pairs = _pairs(scope, VARIABLES, lambda module: list(variables(module)), variable_pairs)
    return (pair for pair in pairs if is_own(pair[0], packages))


def _pairs(
    scope: Scope,
    marker: re.Pattern[bytes],
    find: Callable[[Module], list[Declaration]],
    pair: Callable[[list[Declaration], list[Declaration]], Iterator[Pair]],
) -> Iterator[Pair]:
    """Pairs what the touched files declare. If anything differs, the other files that name it have their say."""

    def declared(paths: Collection[str]) -> list[list[Declaration]]:
        return [
            [each for module in scope.declaring(side, paths, marker) for each in find(module)] for side in scope.sides
        ]

    base, head = declared(scope.paths)
    names = {name for name, old, new in pair(base, head) if _difference(name, old, new)}
    base_more, head_more = declared(scope.naming({name.strip("$<>") for name in names}) - scope.paths)
    # A module that works its names out, as in a loop over a table, may declare any that it spells.
    computing = scope.head.read({each.path for each in head + head_more if not each.names})
    spelled = {node.value for module in computing for node in module.parents if isinstance(node, ast.Constant)}
    for name, old, new in pair(base + base_more, head + head_more):
        if name in names and (new or name.removeprefix("$") not in spelled):
            yield name, old, new


def _routes(scope: Scope) -> Iterator[Pair]:
    def declared(paths: Collection[str], mounting: Collection[str]) -> list[list[Declaration]]:
        return [list(routes(scope.declaring(side, paths, ROUTES), side.read(mounting))) for side in scope.sides]

    paths = scope.paths | scope.router_paths()
    if not any(declared(paths, ())):
        return
    mounting = scope.naming(MOUNTS)
    lost = [(name, old, new) for name, old, new in route_pairs(*declared(paths, mounting)) if new is None]
    # Another file may have served the same route all along.
    elsewhere = scope.naming({re.split("[{<]", name.partition(" ")[2])[0] for name, _, _ in lost}) - paths
    kept = {name for route in declared(elsewhere, mounting)[1] for name in route.names}
    yield from (pair for pair in lost if pair[0] not in kept)


def _compiles(python: Path, module: Module) -> bool:
    command = [str(python), "-I", "-S", "-c", _COMPILE]
    return subprocess.run(command, input=module.source, capture_output=True, check=False).returncode == 0


def _unchecked(side: str, module: Module) -> Incompatibility:
    version, cause = ".".join(map(str, sys.version_info[:2])), ""
    try:
        ast.parse(module.source, module.path)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = str(error)
    detail = (
        f"Its flags, variables and routes were not compared, because Python {version} cannot parse it on {side}: "
        f"{cause}. Read its diff, or install backport with a newer Python if the syntax is newer."
    )
    return Incompatibility(module.path, Severity.UNCHECKED, detail, (module.path,))
