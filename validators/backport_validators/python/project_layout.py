"""Where a tree keeps its Python modules and its tests."""

import configparser
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cached_property
from posixpath import basename, dirname, join, normpath
from typing import Any

from backport_validators.system.git_trees import Tree, is_within

# In the order that pytest tries them.
NATIVE_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".hip"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f90", ".cmake", "CMakeLists.txt", "meson.build"),
)
PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_OPTIONS = ("python_files", "testpaths", "pythonpath", "addopts")
_USUAL_ROOTS = ("src", "python", "lib")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# setuptools' package-dir, as a dictionary, a TOML table or an indented list.
_PACKAGE_DIR = re.compile(r"package[-_]dir(?:\s*=\s*(?:\{[^}]*|dict\([^)]*|.*(?:\n[ \t]+.*)*)|\][^\[]*)")
_PAIR = re.compile(r"""([\w.]+)["']?[ \t]*[:=][ \t]*["']?([\w./-]+)""")
TEST_FOLDERS = frozenset({"tests", "test"})


def folders_of(path: str) -> Iterator[str]:
    """The folders above a path, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


class Layout:
    def __init__(self, tree: Tree, source: Iterable[str] = ()) -> None:
        self.tree = tree
        self.packages = {dirname(path) for path in tree.files if path.endswith("/__init__.py")}
        self._package_names: dict[str, set[str]] = {}
        self._holds_test_code: dict[str, bool] = {}
        tops = {dirname(package) for package in self.packages}
        usual = [
            root
            for root in _USUAL_ROOTS
            if root not in self.packages and (root in tops or (root == "src" and self._has_python(root)))
        ]
        # The folders that go on the import path; "" is the root.
        self.roots = list(dict.fromkeys([*(_normal(root) for root in source), *usual, ""]))

    def top_package(self, path: str) -> str | None:
        """The outermost package folder that holds a path."""
        return next((folder for folder in reversed(list(folders_of(path))) if folder in self.packages), None)

    def roots_for(self, path: str) -> list[str]:
        """The folders that the absolute imports of a file may start from."""
        package = self.top_package(path)
        return list(dict.fromkeys([*self.roots, dirname(package or path), *self._pytest_option("pythonpath")]))

    def module_names(self, path: str) -> set[str]:
        """Every name that a file may be imported by. Any folder above its package may be a namespace."""
        folder, _, file = path.rpartition("/")
        if folder not in self._package_names:
            roots = [*self.roots_for(path), *folders_of(self.top_package(path) or path)]
            inner = f"{folder}/m.py".lstrip("/")
            names = {_dotted(inner, root) for root in roots if is_within(inner, root)} | self.installed_names(inner)
            self._package_names[folder] = {name.removesuffix("m") for name in names}
        stem = "" if file == "__init__.py" else file.rpartition(".")[0]
        return {(package + stem).rstrip(".") for package in self._package_names[folder]} - {""}

    def installed_names(self, path: str) -> set[str]:
        """The names that build files give to a file which the import path does not lead to."""
        names = (f"{name}.{_dotted(path, folder)}" for folder, name in self._installed if is_within(path, folder))
        return {name.strip(".") for name in names} - {""}

    def is_test(self, path: str) -> bool:
        """Whether the name is one that pytest collects. Where it looks is left to pytest."""
        return path.endswith(".py") and self._test_name.search(f"/{path}") is not None

    def supports_tests(self, path: str) -> bool:
        """Whether it is a test, or something that only tests use."""
        folder, _, name = path.rpartition("/")
        if folder not in self._holds_test_code:
            self._holds_test_code[folder] = any(map(self._is_for_tests, folders_of(path)))
        return self._holds_test_code[folder] or name == "conftest.py" or self.is_test(path) or path in self._named_tests

    @property
    def pytest_file(self) -> str | None:
        return self._pytest_source[0]

    @property
    def pytest_settings(self) -> dict[str, Any]:
        return self._pytest_source[1]

    @property
    def test_paths(self) -> list[str]:
        return self._pytest_option("testpaths")

    @property
    def pytest_arguments(self) -> list[str]:
        return self._pytest_option("addopts")

    @cached_property
    def _installed(self) -> list[tuple[str, str]]:
        """Folders, each with the package that it becomes; "" is the top level."""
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
        patterns = self._pytest_option("python_files") or ["test_*.py", "*_test.py"]
        return re.compile("|".join(f"/{'' if '/' in each else '(?![^/]*/)'}{translate(each)}" for each in patterns))

    @cached_property
    def _with_tests(self) -> set[str]:
        return {folder for path in self.tree.files if self.is_test(path) for folder in folders_of(path)}

    @cached_property
    def _named_tests(self) -> set[str]:
        return {each for each in self.test_paths if "test" in basename(each)}

    def _is_for_tests(self, folder: str) -> bool:
        # Inside a package, a `test` folder without tests is a part of the product, as django.test is.
        is_usual = basename(folder) in TEST_FOLDERS and (not self.top_package(folder) or folder in self._with_tests)
        return is_usual or folder in self._named_tests

    def _has_python(self, folder: str) -> bool:
        return any(path.endswith(".py") and is_within(path, folder) for path in self.tree.files)

    def _pytest_option(self, name: str) -> list[str]:
        return self._pytest_options[name]

    @cached_property
    def _pytest_options(self) -> dict[str, list[str]]:
        return {name: _words(self.pytest_settings.get(name)) for name in _OPTIONS}

    @cached_property
    def _pytest_source(self) -> tuple[str | None, dict[str, Any]]:
        for name, content in self.tree.read(PYTEST_FILES).items():
            try:
                section = _pytest_section(name, content.decode("utf-8-sig"))
            except (ValueError, TypeError, AttributeError, configparser.Error):
                break  # pytest will report it.
            if section is not None:
                return name, section
        return None, {}


def _dotted(path: str, root: str) -> str:
    stem = path.rpartition(".")[0].removesuffix("/__init__")
    return stem[len(root) :].strip("/").replace("/", ".")


def _pytest_section(name: str, text: str) -> dict[str, Any] | None:
    if name.endswith(".toml"):
        document = tomllib.loads(text)
        table = (document.get("tool", {}) if name == "pyproject.toml" else document).get("pytest")
        return None if table is None else dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    section = "tool:pytest" if name == "setup.cfg" else "pytest"
    return dict(parser[section]) if parser.has_section(section) else None


def _words(value: object) -> list[str]:
    """What is malformed is left for pytest to report."""
    with suppress(ValueError):
        value = shlex.split(value) if isinstance(value, str) else value
    return [_normal(word) for word in value if isinstance(word, str)] if isinstance(value, list) else []


def _normal(path: str) -> str:
    return "" if normpath(path) == "." else normpath(path)
