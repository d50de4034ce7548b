"""Finds the modules and files that a file names, in its imports and its strings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import Struct

from backport_validators.python.imports import bindings
from backport_validators.selection.scanning.lexer import plain, tokens

_CERTAIN_IMPORTS = re.compile(r"\n((?:from|import) [^\n(]*+(?:\([^)]*\))?|try:(?:\n[ \t][^\n]*)+)")
_DOTTED = re.compile(r"[A-Za-z_]\w*+(?:[.:]\w++)+")
_COMPUTED = re.compile(r"([A-Za-z_][\w.]*(?=\.)|\w+\.[\w.]+(?=:)).(?:\w*[{%]|\w+_$|$)")
_RUN_AS_MODULE = re.compile(r"-m ([A-Za-z_][\w.]*)")
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|.*)")
_SETS_PLUGINS = re.compile(r"^pytest_plugins\b", re.MULTILINE)
_LOAD = re.compile(r"""import(?:orskip|_module|__)\(\s*(?:["']([\w.]+)["']\s*[,)])?""")
_LOGGER = re.compile(r'ogger\("([\w.]+)"')
_OWN_PLACE = re.compile(r'__(?<![."]__)(?:name|package|path|file|spec)__')
_SEARCHES = ("iter_modules", "walk_packages", ".attach", "LazyModule")
_PROCESSES = ("subprocess", "pexpect", "os.system", "os.popen")
LISTS = re.compile(r"\.(?:listdir|iterdir|scandir|walk|[ri]?glob)\(")
_ALTERS_PATH = re.compile(r"sys(?:\.path(?:\.|\[| \+?=)|path_prepend)(?:.*\(\n)?.*")
_COMMENT_LINE = re.compile(r"\n[ \t]*+# [^\n]*")  # A name in a comment of a settings file is no use of it.
_SIGNATURES = re.compile(r"def \w+\((?:[^:#]++|#[^\n]*+|:(?!\n))*+")
LISTING = "<lists>"  # among the words of a statement that lists a folder
SUBCLASSES = "__subclasses__"
DJANGO_APPS = "INSTALLED_APPS"
COMPUTED_PLUGINS = "*"
CONFIGURATION = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf")
DOCUMENTATION = (".md", ".rst")
# These may name modules and other files.
NAMING = (*CONFIGURATION, ".sh", ".ipynb", ".html", ".j2", ".jinja", ".jinja2", ".mako", ".tmpl", ".xml", ".sql")
INDEXED = (".py", *NAMING)
_IN_FOLDER = re.compile(r"(?<![^\s/])(\w++)/(\w++\.[\w.]++)")
_SENTENCE = 4  # spaces


class References(Struct, array_like=True, gc=False):
    """What a file mentions: enough to tell whether it is worth a closer look. A relative name keeps its dots."""

    modules: list[str]
    certain: list[str] = []  # what is imported whenever the file is
    words: str = ""  # those of its strings, with a space on each side
    files: list[str] = []  # those of the words whose suffix is INDEXED
    plugins: list[str] = []
    has_doctests: bool = False
    starts_processes: bool = False
    lists_folders: bool = False
    path_words: list[str] = []  # those of the lines that say what goes on sys.path
    parameters: str = ""  # every word of its signatures, if it may ask for fixtures


def scan_python(text: str) -> References:
    """Returns what a module mentions. Every file passes through here, so strings are only roughly told from code."""
    text = plain(text).replace("\\\n", " ").replace("'", '"')
    code, long_strings = (text.split('"""')[start::2] for start in (0, 1))
    literals = {piece for piece in text.split('"') if "\n" not in piece}
    literals.update(string for string, before in zip(long_strings, code, strict=False) if before.rstrip()[-1:] != ":")
    modules = imported_in(text) | named_modules(text, literals, computes_names(text))
    at_top = "\n".join(_CERTAIN_IMPORTS.findall("\n" + '""'.join(code)))
    processes = starts_processes(text)
    words = set(tokens(text if processes else " ".join(literals)))
    if SUBCLASSES in text:
        words.add(SUBCLASSES)
    return References(
        list(modules),
        list({loaded for _, _, loaded in bindings(at_top)}),
        spaced(words),
        [word for word in words if "." in word and word.endswith(INDEXED)],
        _plugins(text) if "pytest_plugins" in text else [],
        ">>>" in text,
        processes,
        LISTS.search(text) is not None,
        _path_words(text),
        _parameters(text),
    )


def _plugins(text: str) -> list[str]:
    listed = " ".join(_PLUGINS.findall(text))
    is_computed = "pytest_plugins." in text or re.search(r"\w", re.sub(r'"[\w.]*"|#.*', "", listed))
    return [*tokens(listed), COMPUTED_PLUGINS] if is_computed and _SETS_PLUGINS.search(text) else tokens(listed)


def _path_words(text: str) -> list[str]:
    """Returns the words of the lines that alter sys.path, and of the assignments to their variables."""
    words = list(dict.fromkeys(re.findall(r"\w+", " ".join(_ALTERS_PATH.findall(text)))))
    for word in words:
        values = " ".join(re.findall(rf"{word}(?<!\w{word}) (?:=|in) ((?:.*\(\n)?.*)", text))
        words += sorted(set(re.findall(r"\w+", values)).difference(words))
    return words


def _parameters(text: str) -> str:
    if "getfixturevalue" in text or ">>>" in text:
        return "*"
    return spaced(set(tokens(" ".join(_SIGNATURES.findall(text))))) if "test" in text or "fixture" in text else ""


def scan_data(text: str) -> References:
    """Returns what a file of settings, a template, a script or a doctest mentions."""
    text = _COMMENT_LINE.sub("", f"\n{text}")
    words = [word for word in set(tokens(text)) if "." in word and not word.replace(".", "").isdigit()]
    dotted = filter(_DOTTED.fullmatch, words)
    modules = {name.removesuffix(".*") for name in imported_in(text)}.union(_RUN_AS_MODULE.findall(text), dotted)
    files = [word for word in words if word.endswith(INDEXED)]
    return References(list(modules), words=spaced(words), files=files, has_doctests=">>> " in text)


def imported_in(text: str) -> set[str]:
    """Returns the names that a text imports. It may be code, code in a string, or a doctest."""
    code = text.replace("\\n", "\n") if "\\" in text else text
    if ">>>" in code:
        code = code.replace("... ", "")
    return {name for _, bound, loaded in bindings(code) for name in (bound, loaded)}


def starts_processes(code: str) -> bool:
    return any(word in code for word in _PROCESSES)


def computes_names(code: str) -> bool:
    """Tells whether the code imports by a name that is not written on the spot."""
    return "" in _LOAD.findall(code) or "run_module" in code or DJANGO_APPS in code


def named_modules(code: str, literals: Collection[str], computed: bool) -> set[str]:
    """Returns the modules that the strings of some code may name. For a computed name, that is its package."""
    loaded = _LOAD.findall(code)
    found = set(filter(None, loaded))
    any_word = computed or "-m" in literals
    loggers = _LOGGER.findall(code)
    for literal in literals:
        if literal in loggers and code.count(f'"{literal}"') == loggers.count(literal):
            continue
        if " " in literal or "\n" in literal:
            found.update(_RUN_AS_MODULE.findall(literal) if "-m " in literal else ())
        elif "." not in literal and ":" not in literal:
            found.update([literal] if any_word and literal.isidentifier() else ())
        elif match := _COMPUTED.match(literal):
            found.add(match[1])
        elif _DOTTED.fullmatch(literal):
            found.add(literal.replace(":", "."))
    if _OWN_PLACE.search(code) and ("" in loaded or any(word in code for word in _SEARCHES)):
        found.add(".")
    return found


def spaced(items: Iterable[str]) -> str:
    return f" {' '.join(items)} "


def words_of(literals: Iterable[str], *, may_be_commands: bool) -> set[str]:
    """Returns the words of strings, and `folder/name.txt` for each file name that never comes without a folder."""
    text = " ".join(literals if may_be_commands else map(_without_references, literals))
    words = tokens(text)
    if "/" in text and (found := _IN_FOLDER.findall(text)):
        bare = Counter(words) - Counter(name for _, name in found)
        words += [f"{folder}/{name}" for folder, name in found if name not in bare]
    return set(words)


def _without_references(literal: str) -> str:
    """Hides `.md` in a message or a URL, because pointing the reader to a document does not open it."""
    if ".md" in literal and (literal.startswith(("https://", "http://")) or literal.count(" ") >= _SENTENCE):
        return literal.replace(".md", " ")
    return literal
