"""Finds attributes that only the source branch's classes have, where a type checker cannot tell the object's class."""

import re
from collections.abc import Iterator, Sequence

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile, mentions

_ATTRIBUTE = re.compile(r"(?<!\w)(?=(\w*)\.([A-Za-z_]\w*))")
_CLASS = re.compile(r"^class (\w+)", re.MULTILINE)
_NOT_CODE = re.compile(r"^ *(?:from|import) .*|# .*", re.MULTILINE)
# A name is defined by `def`, `class`, an assignment or an annotation; or in a string, as for `setattr`.
_DEFINITION = re.compile(r"""(?:def|class) +(\w+)|\b(\w+) *=(?!=)|^\s*(?:self\.)?(\w+) *:|["'](\w+)["']""")
_OF_BUILTINS = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))


def missing_attributes(context: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    """Yields the attributes that the source defines in the file or in its imports, and that the result has nowhere."""
    uses = [(file, *use) for file in files for use in _doubtful_uses(file, files)]
    texts = context.read(path for file, _, _ in uses for path in context.imported_by(file))
    suspects = []
    for file, owner, name in uses:
        # A module that is missing altogether has its own warning.
        homes = {path: texts[path] for path in context.imported_by(file) if texts[path][1]}
        for home, (on_source, in_result) in (homes | {file.path: (file.on_source, file.without_added)}).items():
            if mentions(on_source, name) and not mentions(in_result, name) and _defines(on_source.split("\n"), name):
                missing = MissingName(context.path_in_result(file.path), f"uses {owner}.{name}", home, name, name)
                suspects.append((file, owner, missing))
    added = {line for file in files for line in file.added}
    lines = context.grep({missing.name for _, _, missing in suspects}, context.result, (".py", ".pyi", ".pyx"))
    for file, owner, missing in suspects:
        others = {path for path, line in lines[missing.name] if line not in added}
        # Any object may have an attribute that the project knows, but `self` has it from a base class or not at all.
        if owner in ("self", "cls") and missing.home == file.path:
            others = {path for path in others if _is_imported(path, file)}
        if not others:
            yield missing


def _doubtful_uses(file: PickedFile, files: Sequence[PickedFile]) -> Iterator[tuple[str, str]]:
    """Yields the object and the name of each attribute that the pick's `files` do not explain."""
    # The type checker knows what is imported, and classes.
    known = {name for _, names in file.imports for name in names}.union(_CLASS.findall(file.on_source))
    for owner, name in dict.fromkeys(_ATTRIBUTE.findall(_NOT_CODE.sub("", "\n".join(file.added)))):
        if name.startswith("__") or owner in known or name in _OF_BUILTINS or mentions(file.without_added, name):
            continue
        is_unknown = owner in ("self", "cls") or not any(mentions(other.without_added, name) for other in files)
        if is_unknown and not any(_defines(other.added, name) for other in files):
            yield owner, name


def _is_imported(path: str, file: PickedFile) -> bool:
    """Returns whether the file imports that module, or a package that may pass its names on."""
    dotted = f".{path.rpartition('.')[0].replace('/', '.')}."
    return any(f".{name}." in dotted for name in file.modules)


def _defines(lines: Sequence[str], name: str) -> bool:
    return any(name in groups for line in lines if name in line for groups in _DEFINITION.findall(line))
