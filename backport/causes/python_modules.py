"""Modules, imported names and attributes that a pick's Python uses, and that only the source branch has.

Most picks lack nothing. So patterns find the suspects, and only a suspect is worth parsing or a search of the tree.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from backport.causes.gap import Gap, Lack, Picked, mentions
from backport.causes.python_names import parse_quietly
from backport_validators.git import to_bytes
from backport_validators.imports import absolute_name

_ATTRIBUTE = re.compile(r"(?<!\w)(?=(\w*)\.([A-Za-z_]\w*))")
_NOT_CODE = re.compile(r"^\s*(?:from|import) .*|(?:^|\s)#.*", re.MULTILINE)
_Texts = Mapping[str, tuple[str, str]]


def lacking_in_modules(gap: Gap, files: Sequence[Picked]) -> Iterator[Lack]:
    imported = {
        file.path: {path: name for name in _imported(file) for path in gap.files_of(name) if path != file.path}
        for file in files
    }
    texts = gap.read({path for paths in imported.values() for path in paths})
    if suspects := [file for file in files if _may_lack_import(gap, file, imported[file.path], texts)]:
        yield from _lacking_imports(gap, suspects)
    yield from _lacking_attributes(gap, files, imported, texts)


def _imported(file: Picked) -> set[str]:
    return {f"{module}.{name}".strip(".") for module, names in file.imports for name in ("", *names)}


def _may_lack_import(gap: Gap, file: Picked, modules: Mapping[str, str], texts: _Texts) -> bool:
    if any(gap.status[path] == "A" and name.rpartition(".")[2] in file.words for path, name in modules.items()):
        return True
    return any(
        not mentions(texts[path][1], name) and mentions(texts[path][0], name)
        for module, names in file.imports
        for name in file.words.intersection(names)
        for path in modules
        if modules[path] == module
    )


def _lacking_imports(gap: Gap, files: Sequence[Picked]) -> Iterator[Lack]:
    import ast

    from backport_validators.layout import Layout
    from backport_validators.missing_imports import TreeImports
    from backport_validators.standalone.inspect_sources import imports

    here, there = TreeImports(Layout(gap.result), [gap.source]), TreeImports(Layout(gap.source), [])
    for file in files:
        place = gap.place_of(file.path)
        for _, written, names in imports(parse_quietly(ast.parse, file.in_result) or ast.Module([], [])):
            module = absolute_name(written, file.path.rpartition("/")[0].replace("/", "."))
            own = [name for name in names if name in file.words]
            touched = own or module.rpartition(".")[2] in file.words
            if not touched or not any(map(gap.files_of, [module, *(f"{module}.{name}" for name in own)])):
                continue
            for name in here.missing(place, written, own):
                whole = gap.files_of(f"{module}.{name}" if name else module)
                homes = sorted(whole or gap.files_of(module), key=len)
                if homes and not {name, None} & set(there.missing(file.path, written, own)):
                    need = (
                        f"imports {name} from {written}"
                        if name and written.strip(".")
                        else f"imports {name or written}"
                    )
                    yield Lack(place, need, homes[0], "" if whole else name or "")


def _lacking_attributes(
    gap: Gap, files: Sequence[Picked], imported: Mapping[str, Mapping[str, str]], texts: _Texts
) -> Iterator[Lack]:
    suspects = []
    for file in files:
        modules = imported[file.path]
        # A module that is missing altogether has its own warning.
        homes = {path: texts[path] for path in modules if texts[path][1]}
        homes[file.path] = file.on_source, file.without_added
        for owner, name in dict.fromkeys(_ATTRIBUTE.findall(_NOT_CODE.sub("", "\n".join(file.added)))):
            if name.startswith("__") or mentions(homes[file.path][1], name):
                continue
            for home, (on_source, in_result) in homes.items():
                if not mentions(on_source, name) or mentions(in_result, name):
                    continue
                lack = Lack(gap.place_of(file.path), f"uses {owner}.{name}", home, name)
                last = modules.get(home, "").rpartition(".")[2]
                if last and (last == owner or mentions(file.in_result, f"{last} as {owner}")):
                    yield from [] if _may_provide(gap, home, in_result, name) else [lack]
                elif _defines(on_source, name) and not _defines("\n".join(file.added), name):
                    suspects.append((lack, file, owner))
    yield from _provided_nowhere(gap, files, suspects)


def _provided_nowhere(
    gap: Gap, files: Sequence[Picked], suspects: Sequence[tuple[Lack, Picked, str]]
) -> Iterator[Lack]:
    own = {line for file in files for line in file.added}
    lines = gap.lines_with({lack.text for lack, _, _ in suspects}, gap.result, (".py", ".pyi", ".pyx"))
    for lack, file, owner in suspects:
        others = {path for path, line in lines[lack.text] if line not in own or _defines(line, lack.text)}
        # Any object may have an attribute that the project knows, but `self` has it from a base class or not at all.
        if owner in ("self", "cls") and lack.home == file.path:
            others = {path for path in others if _is_imported(path, file)}
        if not others:
            yield lack


def _may_provide(gap: Gap, module: str, text: str, name: str) -> bool:
    """Whether a module may have an attribute that its text does not mention."""
    from backport_validators.missing_imports import hides_names

    stem = module.removesuffix("__init__.py") + name
    return hides_names(to_bytes(text)) or any(path.startswith((f"{stem}.", f"{stem}/")) for path in gap.result.files)


def _is_imported(path: str, file: Picked) -> bool:
    """Whether the file imports that module, or a package that may pass its names on."""
    dotted = f".{path.rpartition('.')[0].replace('/', '.')}."
    return any(f".{name}." in dotted for name in _imported(file))


def _defines(text: str, name: str) -> bool:
    """By `def`, `class`, an assignment or an annotation; or in a string, as for `setattr` and `hasattr`."""
    pattern = rf"""(?:def|class) +{name}\b|\b{name} *=(?!=)|^\s*(?:self\.)?{name} *:|["']{name}["']"""
    return any(re.search(pattern, line) for line in text.split("\n") if name in line)
