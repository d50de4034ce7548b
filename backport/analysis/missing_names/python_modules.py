"""Modules, and names in them, that a pick's Python uses and that only the source branch has.

Most picks lack nothing. So patterns find the suspects, and only a suspect is worth parsing or a search of the tree.
"""

from collections.abc import Iterator, Mapping, Sequence

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile, mentions
from backport.analysis.missing_names.python_attributes import doubtful_uses, lacking_attributes
from backport_validators.python.imports import absolute_name
from backport_validators.python.parsing import parse_module
from backport_validators.system.git import to_bytes


def lacking_in_modules(gap: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    imported = {
        file.path: {path: name for name in file.modules for path in gap.files_of(name) if path != file.path}
        for file in files
    }
    uses = list(doubtful_uses(files, imported))
    names = {file.path: _new_names(file, imported[file.path]) for file in files}
    homes = {*(path for each in names.values() for path, _ in each), *(path for use in uses for path in use.homes)}
    texts = gap.read(homes)
    if suspects := [
        file
        for file in files
        if any(
            gap.status[path] == "A" and name.split(".")[-1] in file.words for path, name in imported[file.path].items()
        )
        or any(mentions(texts[path][0], name) and not mentions(texts[path][1], name) for path, name in names[file.path])
    ]:
        yield from _lacking_imports(gap, suspects)
    yield from lacking_attributes(gap, files, uses, texts)


def _new_names(file: PickedFile, modules: Mapping[str, str]) -> list[tuple[str, str]]:
    """The imported names in the pick's lines, each after the path of its module."""
    return [
        (path, name)
        for module, names in file.imports
        for name in file.words.intersection(names)
        for path in modules
        if modules[path] == module
    ]


def _lacking_imports(gap: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    import ast

    from backport_validators.checks.static.missing_imports import TreeImports
    from backport_validators.injected.inspect_sources import imports
    from backport_validators.python.project_layout import Layout

    here, there = TreeImports(Layout(gap.result), [gap.source]), TreeImports(Layout(gap.source), [])
    for file in files:
        place = gap.place_of(file.path)
        tree = parse_module(to_bytes(file.in_result))
        for _, written, names in imports(tree or ast.Module([], [])):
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
                    yield MissingName(place, need, homes[0], "" if whole else name or "")
