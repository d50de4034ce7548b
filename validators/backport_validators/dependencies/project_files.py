"""Reads the dependencies in pyproject.toml, setup.cfg and setup.py."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from posixpath import dirname, join, normpath
from typing import Any

from packaging.utils import canonicalize_name

from backport_validators.dependencies.declarations import DependencyFile, Include, Role, role_of_group
from backport_validators.dependencies.poetry import poetry_requirements, poetry_specifier
from backport_validators.python.parsing import parse_module

_SETUP_ROLES = {"install_requires": Role.REQUIRED, "tests_require": Role.TESTING, "setup_requires": Role.TOOLING}
_LIST_NAME = re.compile(r"(?:^|_)(?:deps|dependencies|reqs|requires?|requirements)(?:_|$)", re.IGNORECASE)


def read_pyproject(file: DependencyFile, text: str) -> None:
    document = tomllib.loads(text)
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry, dynamic = tools.get("poetry", {}), tools.get("setuptools", {}).get("dynamic", {})
    file.project = str(project.get("name") or poetry.get("name", ""))
    file.requires_python = str(project.get("requires-python", ""))
    if file.project and "optional-dependencies" not in project.get("dynamic", []):
        file.extras = {*project.get("optional-dependencies", {}), *poetry.get("extras", {})}
    lists = [
        ("", Role.REQUIRED, project.get("dependencies", [])),
        ("build-system", Role.TOOLING, document.get("build-system", {}).get("requires", [])),
        ("dev", Role.TESTING, tools.get("uv", {}).get("dev-dependencies", [])),
        ("constraints", Role.PIN, tools.get("uv", {}).get("constraint-dependencies", [])),
        *_groups(project.get("optional-dependencies", {}), Role.OPTIONAL),
        *_groups(document.get("dependency-groups", {}), Role.TESTING),
    ]
    for group, role, entries in lists:
        if not isinstance(entries, list):
            raise TypeError(f"{group or 'dependencies'} is not a list")
        for entry in entries:
            if not isinstance(entry, dict):  # A group that another includes is read under its own name.
                file.add(entry, role, group)
    named = _groups(dynamic.get("optional-dependencies", {}), Role.OPTIONAL)
    for _, role, source in [("", Role.REQUIRED, dynamic.get("dependencies", {})), *named]:
        paths = source.get("file", [])
        _include(file, [paths] if isinstance(paths, str) else paths, role)
    _read_poetry(file, poetry)


def _read_poetry(file: DependencyFile, poetry: dict[str, Any]) -> None:
    groups = {name: group.get("dependencies", {}) for name, group in poetry.get("group", {}).items()}
    main, dev = poetry.get("dependencies", {}), poetry.get("dev-dependencies", {})
    for group, role, table in [("", Role.REQUIRED, main), ("dev", Role.TESTING, dev), *_groups(groups, Role.TESTING)]:
        for name, value in table.items():
            if name == "python":
                file.requires_python = file.requires_python or poetry_specifier(value)
                continue
            for text, is_optional in poetry_requirements(name, value):
                file.add(text, Role.OPTIONAL if is_optional else role, group)


def read_setup_cfg(file: DependencyFile, text: str) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    parser.read_string(text, file.path)
    file.project = parser.get("metadata", "name", fallback="")
    file.requires_python = parser.get("options", "python_requires", fallback="")
    extras = dict(parser["options.extras_require"]) if parser.has_section("options.extras_require") else {}
    file.extras = set(extras) or None  # They may have moved to setup.py.
    lists = [("", role, parser.get("options", key, fallback="")) for key, role in _SETUP_ROLES.items()]
    for group, role, value in [*lists, *_groups(extras, Role.OPTIONAL)]:
        if value.strip().startswith("file:"):
            _include(file, value.strip().removeprefix("file:").split(","), role)
            continue
        # On a single line, a semicolon separates requirements, unless a marker follows it.
        entries = value.splitlines() if "\n" in value else re.split(r""";(?![^;]*["'])""", value)
        for entry in entries:
            if entry.strip() and "%(" not in entry:
                file.add(entry, role, group)


def read_setup_py(file: DependencyFile, text: str) -> None:
    module = parse_module(text.encode())
    if module is None:
        raise ValueError("it is not valid Python")
    looked_up = set()  # as in `install_requires = [deps["numpy"]]`
    for group, role, node in _literal_lists(module):
        keys = (entry.slice for entry in node.elts if role is Role.REQUIRED and isinstance(entry, ast.Subscript))
        looked_up |= {canonicalize_name(_string(key)) for key in keys}
        group, _, marker = group.partition(":")
        for entry in node.elts:
            if written := _string(entry):
                file.add(f"{written} ; {marker}" if marker and ";" not in written else written, role, group)
    file.declarations = [
        each._replace(role=Role.REQUIRED) if each.name in looked_up else each for each in file.declarations
    ]
    arguments = _setup_arguments(module)
    file.project, file.requires_python = _string(arguments.get("name")), _string(arguments.get("python_requires"))


def changes_only_dependencies(before: bytes, after: bytes) -> bool:
    """Whether two versions of a setup.py are the same program, apart from the requirements that they list."""
    dumps = set()
    for module in map(parse_module, (before, after)):
        if module is None:
            return False
        for _, _, node in _literal_lists(module):
            node.elts = [entry for entry in node.elts if not _string(entry)]
        dumps.add(ast.dump(module))
    return len(dumps) == 1


def _literal_lists(module: ast.Module) -> Iterator[tuple[str, Role, ast.List | ast.Tuple]]:
    """Yields the lists that `setup` is given, and then the others that are named like requirements."""
    variables, arguments = _variables(module), _setup_arguments(module)
    values = [("", role, arguments.get(key)) for key, role in _SETUP_ROLES.items()]
    if isinstance(extras := arguments.get("extras_require"), ast.Dict):
        values += _groups(dict(zip(map(_string, extras.keys), extras.values, strict=True)), Role.OPTIONAL)
    values += _groups({name: node for name, node in variables.items() if _LIST_NAME.search(name)}, Role.OPTIONAL)
    seen = set()
    for group, role, value in values:
        parts = [value]
        while parts:
            part = parts.pop()
            if part in seen:
                continue
            seen.add(part)
            if isinstance(part, ast.Name):
                parts.append(variables.get(part.id))
            elif isinstance(part, ast.BinOp):
                parts += [part.left, part.right]
            elif isinstance(part, ast.List | ast.Tuple):
                yield group, role, part


def _setup_arguments(module: ast.Module) -> dict[str | None, ast.expr]:
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call))
    keywords = (word for call in calls if ast.unparse(call.func).endswith("setup") for word in call.keywords)
    variables = _variables(module)
    return {word.arg: variables.get(getattr(word.value, "id", ""), word.value) for word in keywords}


def _variables(module: ast.Module) -> dict[str, ast.expr]:
    found = {}
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            found[ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)] = node.value
    return found


def _string(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _groups(table: dict[str, Any], otherwise: Role) -> list[tuple[str, Role, Any]]:
    return [(name, role_of_group(name, otherwise), value) for name, value in table.items()]


def _include(file: DependencyFile, paths: list[str], role: Role) -> None:
    file.includes += [Include(normpath(join(dirname(file.path), path.strip())), role) for path in paths]
