"""Finds attributes that a pick's Python uses, and that only the source branch's modules and classes have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile, mentions
from backport_validators.system.git import to_bytes

_ATTRIBUTE = re.compile(r"(?<!\w)(?=(\w*)\.([A-Za-z_]\w*))")
_NOT_CODE = re.compile(r"^ *(?:from|import) .*|# .*", re.MULTILINE)
# A name is defined by `def`, `class`, an assignment or an annotation; or in a string, as for `setattr`.
_DEFINITION = re.compile(r"""(?:def|class) +(\w+)|\b(\w+) *=(?!=)|^\s*(?:self\.)?(\w+) *:|["'](\w+)["']""")
_OF_BUILTINS = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))


class AttributeUse(NamedTuple):
    file: PickedFile
    owner: str
    name: str
    homes: list[str]  # the imported modules that may have it
    of_module: bool


def doubtful_uses(file: PickedFile, modules: Mapping[str, str], files: Sequence[PickedFile]) -> Iterator[AttributeUse]:
    """Yields the uses in one file that the pick's `files` do not explain. `modules` are its differing imports."""
    plain_imports = {name for module, names in file.imports if not module for name in names}
    last_names = {path: module.rpartition(".")[2] for path, module in modules.items()}
    for owner, name in dict.fromkeys(_ATTRIBUTE.findall(_NOT_CODE.sub("", "\n".join(file.added)))):
        if name.startswith("__") or mentions(file.without_added, name):
            continue
        maybe_aliased = last_names.values() if f" as {owner}" in file.in_result else ()
        meant = {owner, *(last for last in maybe_aliased if mentions(file.in_result, f"{last} as {owner}"))}
        if homes := [path for path, last in last_names.items() if last in meant]:
            yield AttributeUse(file, owner, name, homes, of_module=True)
        elif owner in plain_imports or name in _OF_BUILTINS or any(_defines(other.added, name) for other in files):
            continue
        elif owner in ("self", "cls") or not any(mentions(other.without_added, name) for other in files):
            yield AttributeUse(file, owner, name, list(modules), of_module=False)


def missing_attributes(
    context: NameContext, files: Sequence[PickedFile], uses: list[AttributeUse], texts: Mapping[str, tuple[str, str]]
) -> Iterator[MissingName]:
    """Yields the uses that the result lacks an attribute for. `texts` has their modules, as `context.read` gives."""
    suspects = []
    for file, owner, name, paths, of_module in uses:
        # A module that is missing altogether has its own warning.
        homes = {path: texts[path] for path in paths if texts[path][1]}
        if not of_module:
            homes[file.path] = file.on_source, file.without_added
        for home, (on_source, in_result) in homes.items():
            if mentions(on_source, name) and not mentions(in_result, name):
                missing = MissingName(context.path_in_result(file.path), f"uses {owner}.{name}", home, name, owner)
                if of_module and not _may_provide(context, home, in_result, name):
                    yield missing
                elif not of_module and _defines(on_source.split("\n"), name):
                    suspects.append((file, owner, name, missing))
    added = {line for file in files for line in file.added}
    lines = context.grep({name for _, _, name, _ in suspects}, context.result, (".py", ".pyi", ".pyx"))
    for file, owner, name, missing in suspects:
        others = {path for path, line in lines[name] if line not in added}
        # Any object may have an attribute that the project knows, but `self` has it from a base class or not at all.
        if owner in ("self", "cls") and missing.home == file.path:
            others = {path for path in others if _is_imported(path, file)}
        if not others:
            yield missing


def _may_provide(context: NameContext, module: str, text: str, name: str) -> bool:
    """Returns whether a module may have an attribute that its text does not mention, such as a submodule."""
    from backport_validators.checks.static.missing_imports import hides_names

    prefixes = tuple(module.removesuffix("__init__.py") + name + separator for separator in "./")
    return hides_names(to_bytes(text)) or any(path.startswith(prefixes) for path in context.result.files)


def _is_imported(path: str, file: PickedFile) -> bool:
    """Returns whether the file imports that module, or a package that may pass its names on."""
    dotted = f".{path.rpartition('.')[0].replace('/', '.')}."
    return any(f".{name}." in dotted for name in file.modules)


def _defines(lines: Sequence[str], name: str) -> bool:
    return any(name in groups for line in lines if name in line for groups in _DEFINITION.findall(line))
