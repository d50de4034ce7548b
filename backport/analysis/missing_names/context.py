"""Compares a source commit with the result, which is the release with the whole series on it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from posixpath import basename, splitext
from typing import NamedTuple

from backport_validators.python.imports import written_imports
from backport_validators.system.git import Git, to_bytes, to_text
from backport_validators.system.git_trees import Tree

WORD = re.compile(r"\w+")
_IMPORT_LINES = re.compile(r"\n[ \t]*+((?:from \S+ )?import (?:\([^)]*\)|(?:\\\n|.)*))")
_MOST_GONE = 300


class MissingName(NamedTuple):
    """Something that the file `user` needs, and that the source branch has in the file `home`."""

    user: str
    need: str  # in words: "imports a.b"
    home: str  # empty if none is known
    text: str = ""  # what to search the history of `home` for; empty if that whole file is missing
    name: str = ""  # that of the missing thing alone
    by_pick: bool = False  # The pick itself takes it away.


class PickedFile:
    """A file that the pick adds lines to. `added` are those of the source's new lines that the result has."""

    def __init__(self, path: str, on_source: str, in_result: str, new_lines: Iterable[str]) -> None:
        self.path, self.on_source, self.in_result = path, on_source, in_result
        self.lines = in_result.split("\n")
        present = set(self.lines)
        self.added = [line for line in new_lines if line.strip() and line in present]

    @cached_property
    def without_added(self) -> str:
        added = set(self.added)
        return "\n".join([line for line in self.lines if line not in added])

    @cached_property
    def imports(self) -> list[tuple[str, list[str]]]:
        # Parsing whole files would take a sixth of a clean pick's time.
        statements = list(map(to_bytes, _IMPORT_LINES.findall(f"\n{self.in_result}")))
        together = list(written_imports(self.path, b"\n".join(statements)))
        # A docstring's line that starts with "import" keeps them from parsing as one.
        return together or [found for statement in statements for found in written_imports(self.path, statement)]

    @cached_property
    def modules(self) -> set[str]:
        """The modules that it imports. Each imported name is taken for a module too."""
        return {f"{module}.{name}".strip(".") for module, names in self.imports for name in ("", *names)}


def mentions(text: str, word: str) -> bool:
    """Returns whether the text has the whole word. To compile a pattern for each word would take much longer."""
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if not WORD.search(text[start - 1 : start] + text[end : end + 1]):
            return True
        start = text.find(word, end)
    return False


class NameContext:
    def __init__(self, git: Git, source: str, result: str) -> None:
        self._git, self.source, self.result = git, Tree(git, source), Tree(git, result)
        fields = git.fields("diff-tree", "-r", "-z", "--no-renames", "--name-status", result, source)
        # Each path that differs: A if only the source has it, D if only the result has.
        self.status = dict(zip(fields[1::2], fields[::2], strict=True))
        self._texts: dict[str, str] = {}  # by git's name for each, commit:path
        self._renamed: dict[str, str] = {}
        self._gone: dict[str, list[str]] = {}  # the files that only the result has, by base name
        self._modules: dict[str, list[str]] = {}  # the source's Python files that differ, by their module's last name
        for path, status in self.status.items():
            if status == "D":
                self._gone.setdefault(basename(path), []).append(path)
            elif path.endswith(".py"):
                self._modules.setdefault(basename(path[:-3].removesuffix("/__init__")), []).append(path)

    def follow_renames(self, paths: Iterable[str]) -> None:
        """Asks git for the release's names of the pick's own files, since it makes their change under those names."""
        lost = [path for path in paths if self.status.get(path) == "A" and self.path_in_result(path) == path]
        suffixes = tuple(splitext(path)[1] for path in lost)
        gone = [path for path, status in self.status.items() if status == "D" and path.endswith(suffixes)]
        if 0 < len(gone) <= _MOST_GONE:
            renames = ("--literal-pathspecs", "diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R")
            fields = self._git.fields(*renames, self.result.commit, self.source.commit, "--", *lost, *gone)
            self._renamed = dict(zip(fields[2::3], fields[1::3], strict=True))

    def read(self, paths: Iterable[str]) -> dict[str, tuple[str, str]]:
        """Returns each file's text on the source and in the result. One that is missing is empty."""
        names = {}
        for path in (path for path in paths if "\n" not in path):
            on_source, in_result = f"{self.source.commit}:{path}", f"{self.result.commit}:{self.path_in_result(path)}"
            names[path] = on_source, in_result if path in self.status else on_source
        unread = [name for pair in names.values() for name in pair if name not in self._texts]
        blobs = self._git.blobs(unread)
        self._texts |= {name: to_text(blobs.pop(name, b"")) for name in dict.fromkeys(unread)}
        return {path: (self._texts[a], self._texts[b]) for path, (a, b) in names.items()}

    def files_of(self, module: str) -> list[str]:
        """Returns the source's files that differ and that an import may mean, whatever folder it starts from."""
        stem = "/" + module.replace(".", "/")
        named = self._modules.get(module.rpartition(".")[2], ())
        return [path for path in named if f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py"))]

    def imported_by(self, file: PickedFile) -> dict[str, str]:
        """Returns the modules that the file imports and that differ, by their paths."""
        return {path: name for name in file.modules for path in self.files_of(name) if path != file.path}

    def files_that_gained(self, word: str) -> list[str]:
        """Returns the source's Python files with a word that the result's copies do not define, likeliest first."""
        texts = self.read(path for path in self.source.grep([word], "*.py") if path in self.status)
        defining = re.compile(rf"(?:def|class) {word}\b|\b{word} *(?::|=[^=])")
        gained = (path for path, (_, in_result) in texts.items() if not defining.search(in_result))
        return sorted(gained, key=lambda path: (not defining.search(texts[path][0]), not texts[path][1]))

    def path_on_source(self, path: str) -> str:
        moved = (other for other, status in self.status.items() if status == "A" and self.path_in_result(other) == path)
        return next(moved, path) if self.status.get(path) == "D" else path

    def path_in_result(self, path: str) -> str:
        """Returns where the result has a file. One that it lacks has moved, if it alone has one file of that name."""
        gone = self._gone.get(basename(path), []) if self.status.get(path) == "A" else []
        return gone[0] if len(gone) == 1 else self._renamed.get(path, path)

    def grep(self, words: Collection[str], tree: Tree, suffixes: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
        """Returns, for each word, the paths and lines that have it. This reads every file of those suffixes."""
        if not words:
            return {}
        found: dict[str, list[tuple[str, str]]] = {word: [] for word in words}
        plain = ("--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
        search = ("grep", "-zIwE", *plain, "-f", "-", tree.commit, "--", *(f"*{suffix}" for suffix in suffixes))
        for hit in self._git.run(*search, stdin="|".join(words), ok=(0, 1)).text.split("\n"):
            place, _, line = hit.partition("\0")
            for word in found.keys() & WORD.findall(line):
                found[word].append((place.removeprefix(f"{tree.commit}:"), line))
        return found
