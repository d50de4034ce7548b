"""Finds modules, and names in them, that a pick's Python uses and that only the source branch has.

Most picks lack nothing. So patterns find the suspects, and only a suspect is worth parsing or a search of the tree.
"""

from collections.abc import Iterator, Mapping, Sequence

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile, mentions
from backport.analysis.missing_names.python_attributes import doubtful_uses, missing_attributes
from backport_validators.python.imports import absolute_name
from backport_validators.python.parsing import parse_module
from backport_validators.system.git import to_bytes


def missing_in_modules(context: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    imported = {  # For each file, the modules that it imports and that differ, by their paths.
        file: {path: name for name in file.modules for path in context.files_of(name) if path != file.path}
        for file in files
    }
    uses = [use for file in files for use in doubtful_uses(file, imported[file], files)]
    names = {file: list(_used_imports(file, imported[file])) for file in files}
    homes = {path for file in files for path, _ in names[file]} | {path for use in uses for path in use.homes}
    texts = context.read(homes)

    def is_suspect(file: PickedFile) -> bool:
        new_modules = {name.rpartition(".")[2] for path, name in imported[file].items() if context.status[path] == "A"}
        is_new = (mentions(texts[path][0], name) and not mentions(texts[path][1], name) for path, name in names[file])
        return bool(new_modules & file.added_words) or any(is_new)

    if suspects := list(filter(is_suspect, files)):
        yield from _missing_imports(context, suspects)
    yield from missing_attributes(context, files, uses, texts)


def _used_imports(file: PickedFile, modules: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields the imported names that the pick's lines use, each after the path of its module."""
    for module, names in file.imports:
        for name in file.added_words.intersection(names):
            yield from ((path, name) for path in modules if modules[path] == module)


def _missing_imports(context: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    from backport_validators.checks.static.missing_imports import TreeImports
    from backport_validators.injected.inspect_sources import imports
    from backport_validators.python.project_layout import Layout

    result, source = TreeImports(Layout(context.result), [context.source]), TreeImports(Layout(context.source), [])
    for file in files:
        path, tree = context.path_in_result(file.path), parse_module(to_bytes(file.in_result))
        for _, written, names in imports(tree) if tree else ():
            module = absolute_name(written, file.path.rpartition("/")[0].replace("/", "."))
            used = [name for name in names if name in file.added_words]
            touched = used or module.rpartition(".")[2] in file.added_words
            if not touched or not any(map(context.files_of, [module, *(f"{module}.{name}" for name in used)])):
                continue
            for name in result.missing(path, written, used):
                whole_files = context.files_of(f"{module}.{name}" if name else module)
                homes = whole_files or context.files_of(module)
                if homes and {name, None}.isdisjoint(source.missing(file.path, written, used)):
                    what = f"{name} from {written}" if name and written.strip(".") else name or written
                    yield MissingName(path, f"imports {what}", min(homes, key=len), "" if whole_files else name or "")
