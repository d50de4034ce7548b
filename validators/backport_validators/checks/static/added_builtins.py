"""Finds the names that a project adds to Python's builtins, which no file has to define or import."""

import configparser
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from posixpath import dirname

from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import is_within

_SETTINGS = (".flake8", "setup.cfg", "tox.ini", "pyproject.toml", "ruff.toml", ".ruff.toml")
_ASSIGNED = re.compile(
    r"""^[ \t]*(?:builtins\.(\w+)|(?:builtins\.__dict__|vars\(builtins\)|__builtins__)\[["'](\w+)["']\])\s*=(?!=)"""
    r"""|^[ \t]*setattr\(\s*builtins,\s*["'](\w+)["']""",
    re.MULTILINE,
)
# gettext.install(), or the method of a translation, with its arguments.
_INSTALL = re.compile(r"^[^#\n]*(?:gettext|trans|lang|locale|catalog).*\.install\(((?:[^()]|\([^()]*\))*)", re.M | re.I)
_GETTEXT_NAME = re.compile(r"""["'](n?p?gettext)["']""")


class AddedBuiltins:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def has(self, name: str, path: str) -> bool:
        """Whether the file at `path` may use the name. What only tests install is not there for the product."""
        for_tests = self._layout.supports_tests
        installers = (file for added, file in self._installed if added == name)
        declared = any(added == name and is_within(path, dirname(file)) for added, file in self._declared)
        return declared or any(for_tests(path) or not for_tests(file) for file in installers)

    @cached_property
    def _installed(self) -> list[tuple[str, str]]:
        tree = self._layout.tree
        sources = tree.read(tree.grep(["builtins", "gettext"], "*.py", whole_words=False))
        return [(name, path) for path, code in sources.items() for name in _installed_by(code.decode(errors="replace"))]

    @cached_property
    def _declared(self) -> list[tuple[str, str]]:
        tree = self._layout.tree
        settings = tree.read(tree.named(*_SETTINGS))
        return [(name, path) for path, content in settings.items() for name in _declared_in(path, content)]


def _installed_by(code: str) -> Iterator[str]:
    yield from ("".join(groups) for groups in _ASSIGNED.findall(code))
    for arguments in _INSTALL.findall(code) if "gettext" in code else ():
        yield from ("_", *_GETTEXT_NAME.findall(arguments))


def _declared_in(path: str, content: bytes) -> list[str]:
    """Returns the `builtins` of flake8's or ruff's settings. What is malformed is left for those tools to report."""
    with suppress(ValueError, AttributeError, configparser.Error):
        text = content.decode("utf-8-sig")
        if not path.endswith(".toml"):
            parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
            parser.read_string(text)
            return re.findall(r"\w+", parser.get("flake8", "builtins", fallback=""))
        document = tomllib.loads(text)
        tables = [document, *(document.get("tool", {}).get(tool, {}) for tool in ("ruff", "flake8"))]
        return [name for table in tables for name in re.findall(r"\w+", str(table.get("builtins", "")))]
    return []
