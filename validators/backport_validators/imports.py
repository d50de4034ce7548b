"""Which files of a tree import which."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from posixpath import basename, dirname

from backport_validators.layout import Layout

# Parsing a large project takes seconds. This takes a tenth of that, and errs towards finding too much.
_IMPORT = re.compile(r"import\b[ \t]*(\([^)]*\)|(?:[^\n;\\]|\\\r?\n)*)")
_FROM = re.compile(r"\bfrom[ \t]*([\w.]+)[\s\\]*$")
_COMMENT = re.compile(r"#[^\n]*")
_IMPORTED_NAME = re.compile(r"(?:^|,)[\s(\\]*([\w.]+)")
_DOTTED_STRING = re.compile(r"""["']([A-Za-z_]\w*(?:\.\w+)+)["':]""")


def absolute_name(written: str, package: str) -> str:
    """The module that `from written import ...` means inside `package`."""
    name = written.lstrip(".")
    level = len(written) - len(name)
    if not level:
        return name
    parts = package.split(".")
    return ".".join(filter(None, [*parts[: max(len(parts) - level + 1, 0)], name]))


class ImportGraph:
    """Imports of `removed` files are kept, although the tree no longer has them."""

    def __init__(self, layout: Layout, removed: Iterable[str] = ()) -> None:
        self._layout = layout
        contents = layout.tree.read(path for path in layout.tree.files if path.endswith(".py"))
        self.sources = {path: content.decode(errors="replace") for path, content in contents.items()}
        self._files: dict[str, set[str]] = defaultdict(set)
        self._names: dict[str, set[str]] = {}
        for path in (*self.sources, *(each for each in removed if each.endswith(".py"))):
            self._names[path] = layout.module_names(path)
            for name in self._names[path]:
                self._files[name].add(path)
        self.imports = {path: self._imported_by(path) for path in self.sources}
        self.importers: dict[str, set[str]] = defaultdict(set)
        for path, imported in self.imports.items():
            for each in imported:
                self.importers[each].add(path)

    def _imported_by(self, path: str) -> set[str]:
        found: set[str] = set()
        for name in set(self._mentioned_modules(path)):
            # Importing a.b.c runs a and a.b too.
            while name:
                found.update(self._files.get(name, ()))
                name = name.rpartition(".")[0]
        return found - {path}

    def _mentioned_modules(self, path: str) -> Iterator[str]:
        source = self.sources[path]
        package = dirname(path).replace("/", ".")
        for match in _IMPORT.finditer(source):
            names = _IMPORTED_NAME.findall(_COMMENT.sub("", match[1]))
            origin = _FROM.search(source, max(match.start() - 200, 0), match.start())
            if origin and "\n" not in origin[0].replace("\\\n", ""):
                module = absolute_name(origin[1], package)
                yield module
                yield from (f"{module}.{name}".lstrip(".") for name in names)
            else:
                yield from names
        # Registries, mock.patch, importlib and pytest_plugins name modules in strings.
        yield from _DOTTED_STRING.findall(source)
        if self._layout.is_test(path) or basename(path) == "conftest.py":
            yield package  # pytest imports these as parts of their package.


def reachable(starts: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    seen = set(starts)
    waiting = list(seen)
    while waiting:
        fresh = edges.get(waiting.pop(), set()) - seen
        seen |= fresh
        waiting += fresh
    return seen
