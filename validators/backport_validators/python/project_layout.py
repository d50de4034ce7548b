"""Tells where a tree keeps its Python modules and its tests.

Whether a file is a test is decided here: `Layout.is_test` for what pytest collects, `Layout.doctest_files` for what it
searches for doctests, and `Layout.supports_tests` for all that only tests use.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cached_property
from itertools import pairwise
from posixpath import basename, dirname, join, normpath
from typing import Any

from backport_validators.system.git_trees import Tree, is_within

NATIVE_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".hip"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f90", ".cmake", "CMakeLists.txt", "meson.build"),
)
# In the order that pytest tries them.
PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_NAMING_SETTINGS, _OVERRIDING_SETTINGS = ("-c", "--config-file"), ("-o", "--override-ini")
_USUAL_ROOTS = ("src", "python", "lib")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# setuptools' package-dir, as a dictionary, a TOML table or an indented list.
_PACKAGE_DIR = re.compile(r"package[-_]dir(?:\s*=\s*(?:\{[^}]*|dict\([^)]*|.*(?:\n[ \t]+.*)*)|\][^\[]*)")
_PAIR = re.compile(r"""([\w.]+)["']?[ \t]*[:=][ \t]*["']?([\w./-]+)""")
# What is named like a test in any language.
ANY_TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|__snapshots__|__mocks__|testdata)/|(?:^|/)test[-_][^/]*$"
    r"|(?:[._-](?:test|spec)|[a-z\d]Tests?|(?:^|/)tests?)\.\w+$"
)
_HOUSEKEEPING = re.compile(
    r"^(?:\.github/|\.(?:gitlab-ci|readthedocs|pre-commit-config)\.ya?ml$|mkdocs\.yml$|backport\.toml$)"
    r"|(?:^|/)(?:\.(?:gitignore|mailmap|editorconfig|git-blame-ignore-revs)|CODEOWNERS"
    r"|(?:README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUT[A-Z]+|CHANGE[A-Z]+|HISTORY|NEWS)(?:\.(?:md|rst|txt))?)$"
)
_PROSE = re.compile(r"\.(?:mdx?|rst|adoc)$|^(?:docs?|news|newsfragments|change(?:s|log|log\.d))/", re.IGNORECASE)
_MAINTAINERS_FOLDER = re.compile(
    r"\..*|_?(?:bench(?:marks?|marking)?|build|ci|demos?|dev|docker|docs?|e2e|examples?|extra|hack|misc|notebooks?"
    r"|release|samples?|scripts?|t|testing|tests?|tools?|tutorials?|utils)(?:[-_](?:tools|scripts|tests))?"
)
_MAINTAINERS_FILES = ("setup.py", "noxfile.py", "fabfile.py", "hatch_build.py", "versioneer.py", "release.py")
_TEMPLATES = re.compile(r"(?:^|/)(?:prompts|templates)/")
_NOT_SEARCHED = "*.egg .* _darcs build CVS dist node_modules venv {arch}"  # pytest's own `norecursedirs`
_DOCTEST_GLOB = re.compile(r"--doctest-glob[= ](\S+)")


def folders_of(path: str) -> Iterator[str]:
    """Yields the folders above a path, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def is_conftest(path: str) -> bool:
    return path.rpartition("/")[2] == "conftest.py"


def is_named_for_tests(folder: str) -> bool:
    return basename(folder) in ("tests", "test")


def option_values(arguments: Sequence[str], *options: str) -> list[str]:
    """Returns what a command line gives to these options, as in `--ignore x`, `--ignore=x`, `-c x` or `-cx`."""
    values = []
    for word, following in pairwise([*arguments, ""]):
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:].removeprefix("="))
        if name in options:
            values.append(value or following)
    return values


class Layout:
    def __init__(self, tree: Tree, source: Iterable[str] = (), arguments: Sequence[str] = ()) -> None:
        self.tree = tree
        self.source = tuple(source)  # as configured
        self._arguments = arguments  # pytest's
        self._variants: dict[tuple[str, ...], Layout] = {}
        self.packages = {dirname(path) for path in tree.files if path.endswith("/__init__.py")}
        self._package_names: dict[str, set[str]] = {}
        self._holds_test_code: dict[str, bool] = {}
        with_code = {dirname(package) for package in self.packages}
        if "src" not in with_code and any(path.startswith("src/") and path.endswith(".py") for path in tree.files):
            with_code.add("src")
        usual = [root for root in _USUAL_ROOTS if root in with_code and root not in self.packages]
        # The folders that go on the import path; "" is the root.
        self.roots = list(dict.fromkeys([*map(_normal, self.source), *usual, ""]))

    def started_with(self, arguments: Sequence[str]) -> "Layout":
        """Returns the layout as pytest sees it with these arguments, which may name or override its settings."""
        if not option_values(arguments, *_NAMING_SETTINGS, *_OVERRIDING_SETTINGS):
            return self
        if (key := tuple(arguments)) not in self._variants:
            self._variants[key] = Layout(self.tree, self.source, key)
        return self._variants[key]

    def top_package(self, path: str) -> str | None:
        """Returns the outermost package folder that holds a path."""
        return next((folder for folder in reversed(list(folders_of(path))) if folder in self.packages), None)

    def roots_for(self, path: str) -> list[str]:
        """Returns the folders that the absolute imports of a file may start from."""
        package = self.top_package(path)
        return list(dict.fromkeys([*self.roots, dirname(package or path), *self._python_path]))

    def module_names(self, path: str) -> set[str]:
        """Returns every name that a file may be imported by. Any folder above its package may be a namespace."""
        folder, _, file = path.rpartition("/")
        if folder not in self._package_names:
            roots = [*self.roots_for(path), *folders_of(self.top_package(path) or path)]
            inner = f"{folder}/m.py".lstrip("/")  # A made-up module gives the prefixes for the whole folder.
            names = {_dotted(inner, root) for root in roots if is_within(inner, root)} | self.installed_names(inner)
            self._package_names[folder] = {name.removesuffix("m") for name in names}
        stem = "" if file == "__init__.py" else file.rpartition(".")[0]
        return {(package + stem).rstrip(".") for package in self._package_names[folder]} - {""}

    def installed_names(self, path: str) -> set[str]:
        """Returns the names that build files give to a file which the import path does not lead to."""
        names = (f"{name}.{_dotted(path, folder)}" for folder, name in self._installed if is_within(path, folder))
        return {name.strip(".") for name in names} - {""}

    def is_test(self, path: str) -> bool:
        """Tells whether the file's name is one that pytest collects. Where it looks is left to pytest."""
        return path.endswith(".py") and self._test_name.search(f"/{path}") is not None

    def is_not_searched(self, folder: str) -> bool:
        """Tells whether pytest passes over the folder, unless it is told to start there."""
        return self._not_searched.search(f"/{folder}") is not None

    def supports_tests(self, path: str) -> bool:
        """Tells whether the file is a test, or something that only tests use."""
        folder = path.rpartition("/")[0]
        if folder not in self._holds_test_code:
            self._holds_test_code[folder] = any(map(self._is_for_tests, folders_of(path)))
        return self._holds_test_code[folder] or is_conftest(path) or self.is_test(path) or path in self._named_tests

    def is_shipped(self, path: str) -> bool:
        """Tells whether the file is for the release's users. Inside a package, even a `benchmarks` folder is."""
        package = self.top_package(path)
        if self.supports_tests(path) or self.is_prose(path) or (not package and basename(path) in _MAINTAINERS_FILES):
            return False
        if package and basename(package) == "utils":  # Only without an `__init__.py` is it a folder of scripts.
            return True
        outer_folders = folders_of(f"{package or dirname(path)}/")
        return not any(_MAINTAINERS_FOLDER.fullmatch(basename(folder)) for folder in outer_folders)

    def is_prose(self, path: str) -> bool:
        """Tells whether the file is documentation or the repository's housekeeping, which no check needs to run."""
        if _HOUSEKEEPING.search(path):
            return True
        # In a package or among templates, a text may be a prompt that the code reads.
        return bool(_PROSE.search(path)) and not (self.top_package(path) or _TEMPLATES.search(path))

    def doctest_files(self, arguments: str) -> set[str]:
        """Returns the files in which pytest looks for doctests, given its arguments as one line."""
        globs = _DOCTEST_GLOB.findall(arguments) or ["test*.txt"]
        if "--doctest-modules" in arguments:
            globs.append("*.py")
        pattern = re.compile("|".join(translate(f"*/{glob}") for glob in globs))
        return {path for path in self.tree.files if pattern.match(f"/{path}")}

    @property
    def uses_pytest(self) -> bool:
        return bool(self.pytest_file or self.tree.named("conftest.py"))

    @property
    def pytest_file(self) -> str | None:
        return self._pytest_source[0]

    @cached_property
    def pytest_settings(self) -> dict[str, Any]:
        overrides = (setting.partition("=") for setting in option_values(self._arguments, *_OVERRIDING_SETTINGS))
        return self._pytest_source[1] | {key: value for key, _, value in overrides}

    @cached_property
    def test_paths(self) -> list[str]:
        # pytest follows them only when it starts in its root folder, which by default is that of its settings.
        root = [dirname(self.pytest_file or ""), *option_values(self._arguments, "--rootdir")][-1]
        return [] if _normal(root) else _words(self.pytest_settings.get("testpaths"))

    @cached_property
    def pytest_arguments(self) -> list[str]:
        return _words(self.pytest_settings.get("addopts"))

    @cached_property
    def _python_path(self) -> list[str]:
        folders = _words(self.pytest_settings.get("pythonpath"))
        return [_normal(join(dirname(self.pytest_file or ""), folder)) for folder in folders]

    @cached_property
    def _installed(self) -> list[tuple[str, str]]:
        """Lists the folders that build files install, each with the package that it becomes; "" is the top level."""
        found = []
        for path, content in self.tree.read(self.tree.named(*PROJECT_FILES)).items():
            project = dirname(path)
            if project and project not in self.packages:
                found += [(project, ""), *((join(project, root), "") for root in _USUAL_ROOTS)]
            for table in _PACKAGE_DIR.findall(content.decode(errors="replace")):
                pairs = _PAIR.findall(table[len("package-dir") :])
                found += [(_normal(join(project, folder)), name) for name, folder in pairs]
        return found

    @cached_property
    def _test_name(self) -> re.Pattern[str]:
        return _any_of(_words(self.pytest_settings.get("python_files")) or ["test_*.py", "*_test.py"])

    @cached_property
    def _not_searched(self) -> re.Pattern[str]:
        return _any_of(["__pycache__", *_words(self.pytest_settings.get("norecursedirs", _NOT_SEARCHED))])

    @cached_property
    def _with_tests(self) -> set[str]:
        return {folder for path in self.tree.files if self.is_test(path) for folder in folders_of(path)}

    @cached_property
    def _named_tests(self) -> set[str]:
        return {path for path in self.test_paths if "test" in basename(path)}

    def _is_for_tests(self, folder: str) -> bool:
        # Inside a package, a `test` folder without tests is a part of the product, as django.test is.
        is_usual = is_named_for_tests(folder) and (not self.top_package(folder) or folder in self._with_tests)
        return is_usual or folder in self._named_tests

    @cached_property
    def _pytest_source(self) -> tuple[str | None, dict[str, Any]]:
        import configparser  # A pick imports this module, and reads no settings.

        named = [_normal(path) for path in option_values(self._arguments, *_NAMING_SETTINGS)]
        for name, content in self.tree.read(named[-1:] or PYTEST_FILES).items():
            try:
                section = _pytest_section(name, content.decode("utf-8-sig"))
            except (ValueError, TypeError, AttributeError, configparser.Error):
                break  # pytest will report it.
            if section is not None:
                return name, section
        return None, {}


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    """Matches a path that starts with a slash as pytest does: a glob without a slash is for the last part alone."""
    return re.compile("|".join(f"/{'' if '/' in glob else '(?![^/]*/)'}{translate(glob)}" for glob in globs))


def _dotted(path: str, root: str) -> str:
    stem = path.rpartition(".")[0].removesuffix("/__init__")
    return stem[len(root) :].strip("/").replace("/", ".")


def _pytest_section(name: str, text: str) -> dict[str, Any] | None:
    import configparser
    import tomllib

    if name.endswith(".toml"):
        document = tomllib.loads(text)
        table = (document if basename(name) in ("pytest.toml", ".pytest.toml") else document.get("tool", {})).get(
            "pytest"
        )
        return None if table is None else dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    section = "tool:pytest" if name.endswith(".cfg") else "pytest"
    return dict(parser[section]) if parser.has_section(section) else None


def _words(value: object) -> list[str]:
    """Returns the words of one of pytest's settings. What is malformed is left for pytest to report."""
    with suppress(ValueError):
        value = shlex.split(value) if isinstance(value, str) else value
    return [_normal(word) for word in value if isinstance(word, str)] if isinstance(value, list) else []


def _normal(path: str) -> str:
    return "" if normpath(path) == "." else normpath(path)
