"""Finds the modules and files that are named in strings, and in files that are not Python."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from backport_validators.selection.scanning.units import Unit, UnitKind

CONFIGURATION = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf")
DOCUMENTATION = (".md", ".rst")
# These may name modules and other files.
NAMING = (*CONFIGURATION, ".sh", ".ipynb", ".html", ".j2", ".jinja", ".jinja2", ".mako", ".tmpl", ".xml", ".sql")
_TOKEN = re.compile(r"[\w.]+")
_DOTTED = re.compile(r"[A-Za-z_]\w*+(?:[.:]\w++)+")
_COMPUTED = re.compile(r"([A-Za-z_][\w.]*(?=\.)|\w+\.[\w.]+(?=:)).(?:\w*[{%]|\w+_$|$)")
_RUN_AS_MODULE = re.compile(r"-m ([A-Za-z_][\w.]*)")
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +(\([^)]*|[\w.*, ]+)")
_COMMENT_LINE = re.compile(r"^[ \t]*+# .*", re.MULTILINE)
_IN_FOLDER = re.compile(r"(?<![^\s/])(\w++)/(\w++\.[\w.]++)")
_SENTENCE = 4  # spaces


def tokens(text: str) -> list[str]:
    """Returns the runs of letters, digits, underscores and dots."""
    return _TOKEN.findall(text)


def spaced(items: Iterable[str]) -> str:
    return f" {' '.join(items)} "


def data_outline(content: bytes) -> list[Unit]:
    """Returns the one unit of a file of settings, a template, a script or a doctest."""
    text = _COMMENT_LINE.sub("", content.decode(errors="replace"))
    words = {word for word in tokens(text) if "." in word and not word.replace(".", "").isdigit()}
    modules = {*imported_in(text), *_RUN_AS_MODULE.findall(text), *filter(_DOTTED.fullmatch, words)}
    return [Unit(UnitKind.DATA, [], sorted(modules), words=spaced(words))]


def imported_in(text: str) -> Iterator[str]:
    """Yields what is imported by code that is quoted in a text, such as a command or a notebook."""
    for origin, names in _IMPORT.findall(text.replace("\\n", "\n").replace("... ", "")):
        for name, *_ in filter(None, map(tokens, names.split(","))):
            yield f"{origin}.{name}" if origin else name
        if "*" in names and origin:
            yield origin


def named_modules(strings: Iterable[str], *, any_word: bool) -> Iterator[str]:
    """Yields the modules and names that strings may stand for. For a computed name, that is its package."""
    for text in strings:
        if " " in text or "\n" in text:
            yield from _RUN_AS_MODULE.findall(text) if "-m " in text else ()
        elif "." not in text and ":" not in text:
            yield from [text] if any_word and text.isidentifier() else ()
        elif match := _COMPUTED.match(text):
            yield match[1]
        elif _DOTTED.fullmatch(text):
            yield text.replace(":", ".")


def words_of(strings: Collection[str], *, may_be_commands: bool) -> set[str]:
    """Returns the words of strings, and `folder/name.txt` for each file name that never comes without a folder."""
    text = " ".join(strings if may_be_commands else map(_without_references, strings))
    words = tokens(text)
    if "/" in text and (found := _IN_FOLDER.findall(text)):
        bare = Counter(words) - Counter(name for _, name in found)
        words += [f"{folder}/{name}" for folder, name in found if name not in bare]
    return set(words)


def _without_references(text: str) -> str:
    """Hides `.md` in a message or a URL, because pointing the reader to a document does not open it."""
    if ".md" in text and (text.startswith(("https://", "http://")) or text.count(" ") >= _SENTENCE):
        return text.replace(".md", " ")
    return text
