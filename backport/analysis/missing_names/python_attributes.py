"""Attributes that a pick's Python uses, and that only the source branch's modules and classes have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile, mentions
from backport_validators.system.git import to_bytes

_ATTRIBUTE = re.compile(r"(?<!\w)(?=(\w*)\.([A-Za-z_]\w*))")
_NOT_CODE = re.compile(r"^ *(?:from|import) .*|# .*", re.MULTILINE)
# By `def`, `class`, an assignment or an annotation; or in a string, as for `setattr` and `hasattr`.
_DEFINITION = re.compile(r"""(?:def|class) +(\w+)|\b(\w+) *=(?!=)|^\s*(?:self\.)?(\w+) *:|["'](\w+)["']""")
_OF_BUILTINS = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))


class AttributeUse(NamedTuple):
    file: PickedFile
    owner: str
    name: str
    homes: list[str]  # the imported modules that may have it
    of_module: bool


def doubtful_uses(files: Sequence[PickedFile], imported: Mapping[str, Mapping[str, str]]) -> Iterator[AttributeUse]:
    """Those that the pick's own files do not settle. `imported` has each file's differing modules, with their names."""
    for file in files:
        modules = imported[file.path]
        plain = {name for module, names in file.imports if not module for name in names}
        for owner, name in dict.fromkeys(_ATTRIBUTE.findall(_NOT_CODE.sub("", "\n".join(file.added)))):
            if name.startswith("__") or mentions(file.without_added, name):
                continue
            lasts = ((path, module.rpartition(".")[2]) for path, module in modules.items())
            aliased = f" as {owner}" in file.in_result
            if own := [
                path
                for path, last in lasts
                if last == owner or (aliased and mentions(file.in_result, f"{last} as {owner}"))
            ]:
                yield AttributeUse(file, owner, name, own, of_module=True)
            elif owner in plain or name in _OF_BUILTINS or any(_defines(each.added, name) for each in files):
                continue
            elif owner in ("self", "cls") or not any(mentions(each.without_added, name) for each in files):
                yield AttributeUse(file, owner, name, list(modules), of_module=False)


def lacking_attributes(
    gap: NameContext, files: Sequence[PickedFile], uses: Sequence[AttributeUse], texts: Mapping[str, tuple[str, str]]
) -> Iterator[MissingName]:
    suspects = []
    for use in uses:
        # A module that is missing altogether has its own warning.
        homes = {path: texts[path] for path in use.homes if texts[path][1]}
        homes |= {} if use.of_module else {use.file.path: (use.file.on_source, use.file.without_added)}
        for home, (on_source, in_result) in homes.items():
            if not mentions(on_source, use.name) or mentions(in_result, use.name):
                continue
            lack = MissingName(gap.place_of(use.file.path), f"uses {use.owner}.{use.name}", home, use.name, use.owner)
            if use.of_module and not _may_provide(gap, home, in_result, use.name):
                yield lack
            elif not use.of_module and _defines(on_source.split("\n"), use.name):
                suspects.append((use, lack))
    own = {line for file in files for line in file.added}
    lines = gap.lines_with({use.name for use, _ in suspects}, gap.result, (".py", ".pyi", ".pyx"))
    for use, lack in suspects:
        others = {path for path, line in lines[use.name] if line not in own}
        # Any object may have an attribute that the project knows, but `self` has it from a base class or not at all.
        if use.owner in ("self", "cls") and lack.home == use.file.path:
            others = {path for path in others if _is_imported(path, use.file)}
        if not others:
            yield lack


def _may_provide(gap: NameContext, module: str, text: str, name: str) -> bool:
    """Whether a module may have an attribute that its text does not mention."""
    from backport_validators.checks.static.missing_imports import hides_names

    stem = module.removesuffix("__init__.py") + name
    return hides_names(to_bytes(text)) or any(path.startswith((f"{stem}.", f"{stem}/")) for path in gap.result.files)


def _is_imported(path: str, file: PickedFile) -> bool:
    """Whether the file imports that module, or a package that may pass its names on."""
    dotted = f".{path.rpartition('.')[0].replace('/', '.')}."
    return any(f".{name}." in dotted for name in file.modules)


def _defines(lines: Sequence[str], name: str) -> bool:
    return any(name in groups for line in lines if name in line for groups in _DEFINITION.findall(line))
