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
# Where a string is a module's name even without a dot.
_LOADING = re.compile(r"pytest_plugins\b[^=\n]*=\s*(?:[\[(][^\])]*|.*)|import(?:orskip|_module)\([^,)]*")
_WORD = re.compile(r"\w[\w.]*")


def absolute_name(written: str, package: str) -> str:
    """The module that `from written import ...` means inside `package`."""
    name = written.lstrip(".")
    level = len(written) - len(name)
    if not level:
        return name
    parts = package.split(".")
    return ".".join(filter(None, [*parts[: max(len(parts) - level + 1, 0)], name]))


def written_imports(path: str, source: str) -> Iterator[tuple[str, list[str]]]:
    """The module and the names of each import statement. A plain `import` has "" for its module."""
    package = dirname(path).replace("/", ".")
    for match in _IMPORT.finditer(source):
        origin = _FROM.search(source, max(match.start() - 200, 0), match.start())
        module = absolute_name(origin[1], package) if origin and "\n" not in origin[0].replace("\\\n", "") else ""
        yield module, _IMPORTED_NAME.findall(_COMMENT.sub("", match[1]))


class ImportGraph:
    """Imports of `removed` files are kept, although the tree no longer has them. `texts` hold doctests."""

    def __init__(self, layout: Layout, removed: Iterable[str] = (), texts: Iterable[str] = ()) -> None:
        self._layout = layout
        contents = layout.tree.read([*(path for path in layout.tree.files if path.endswith(".py")), *texts])
        self.sources = {path: content.decode(errors="replace") for path, content in contents.items()}
        self._files: dict[str, set[str]] = defaultdict(set)
        for path in (*self.sources, *removed):
            for name in layout.module_names(path) if path.endswith(".py") else ():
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
        for module, names in written_imports(path, source):
            yield module
            yield from (f"{module}.{name}".lstrip(".") for name in names)
        # Registries, mock.patch, importlib and pytest_plugins name modules in strings.
        yield from _DOTTED_STRING.findall(source)
        if any(word in source for word in ("pytest_plugins", "importorskip", "import_module")):
            yield from (name for text in _LOADING.findall(source) for name in _WORD.findall(text))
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
