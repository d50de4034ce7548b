"""Writes a first backport.toml from what the checkout holds."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from backport.git.repository import Repository
from backport.init import from_cherry_picker, from_npm_backport
from backport.init.runners import needs_node_modules, other_runners, python_runner
from backport.init.servers import find_server
from backport_evidence.errors import RefusedError
from backport_evidence.text import count, printable
from backport_validators.config.convert import decode_text
from backport_validators.config.files import FILE_NAMES, ConfigFile
from backport_validators.python.project_layout import PROJECT_FILES, Layout
from backport_validators.system.git_trees import Tree

_ENVIRONMENTS = (".venv", "venv", "env")
_BUILD_SIGNS = (".pyx", ".cu", ".cpp", ".c", ".rs")
_DEPENDENCY_FILE = re.compile(r"pyproject\.toml|setup\.py|requirements.*\.txt")


def write_template(repository: Repository) -> Path:
    for name in FILE_NAMES:
        file = repository.root / name
        if file.exists() and ConfigFile(name, name, file.read_bytes()).table() is not None:
            raise RefusedError(f"{name} configures backport already.", hint="Edit it, or remove it to start again.")
    target = repository.root / FILE_NAMES[0]
    layout = Layout(Tree(repository.git, repository.head()))
    sections = [*_sections(repository.root, layout), *_carried_over(repository.root)]
    target.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return target


def _carried_over(root: Path) -> Iterator[str]:
    """Yields the [github] table, from the first file of another tool that can be read, and notes on the others."""
    used = None
    for tool in (module for module in (from_npm_backport, from_cherry_picker) if (root / module.FILE).is_file()):
        if used:
            yield f"# {tool.FILE} was not read, since {used} was."
            continue
        try:
            yield "\n".join(tool.migrate(decode_text((root / tool.FILE).read_bytes())).toml_lines())
            used = tool.FILE
        except ValueError as error:
            reason = " ".join(printable(str(error)).split())
            yield f"# Nothing was carried over from {tool.FILE}: {reason}.\n# Mend it, and start this file anew."


def _sections(root: Path, layout: Layout) -> Iterator[str]:
    files = layout.tree.files
    yield "# `backport validate` runs these checks on head, and on base where a verdict needs it."
    python = next((f"{name}/bin/python" for name in _ENVIRONMENTS if (root / name / "bin/python").exists()), None)
    setting = _commented_unless(f"python = {json.dumps(python or '.venv/bin/python')}", python is not None)
    yield f"# The project's interpreter. Without this, the active environment's is used.\n{setting}"
    yield '# Variables for every check.\n# env = { HF_HUB_OFFLINE = "1" }'
    yield '# Files to lay over both sides, for scripts that an old release lacks.\n# files = ["checks/"]'
    if needs_node_modules(layout):
        yield '# Ignored paths of the checkout that both sides need.\nshare = ["node_modules/"]'
    if any(path.endswith(_BUILD_SIGNS) for path in files) and layout.tree.named(*PROJECT_FILES):
        yield (
            "# This project has native sources. Without `build`, both sides borrow the checkout's built files.\n"
            '# build = "python setup.py build_ext --inplace"'
        )
    yield "# Changed files compile, and gain no undefined name or missing import.\n[check.static]\nenabled = true"
    yield from _test_checks(layout)
    dependencies = layout.tree.read(filter(_DEPENDENCY_FILE.fullmatch, files)).values()
    if server := find_server(layout):
        yield f"{server.comment}\n{_commented_unless(server.tables, not server.needs_model)}"
    elif any(b"torch" in text or b"vllm" in text for text in dependencies):
        yield (
            "# This looks like an ML project. Checks can start its server, and ask both sides the same.\n"
            '# [server.api]\n# run = "python -m app.server --port {port}"\n# ready = "/health"\n'
            '# [check.examples]\n# kind = "http"\n# server = "api"\n# requests = "examples.jsonl"'
        )
    found = ".pre-commit-config.yaml" in files
    installed = shutil.which("pre-commit") or (python and (root / python).with_name("pre-commit").exists())
    reason = "Any shell command. It fails if it exits with an error or rewrites files."
    if found:
        reason = "Found .pre-commit-config.yaml" + ("." if installed else "; install pre-commit to use this.")
    lint = '[check.lint]\nkind = "command"\nrun = "pre-commit run --all-files"'
    yield f"# {reason}\n" + _commented_unless(lint, bool(found and installed))


def _test_checks(layout: Layout) -> Iterator[str]:
    tests, others = sum(map(layout.is_test, layout.tree.files)), list(other_runners(layout))
    if runner := python_runner(layout):
        yield runner.toml()
    elif tests or not others:
        yield f"# Found {count(tests, 'test file')}.\n" + _commented_unless(
            '[check.unit]\nkind = "pytest"\nselect = "affected"  # or "traced", "all", or a list of paths\n'
            '# args = ["-m", "not slow"]\n# timeout = "1h"',
            tests > 0,
        )
    yield from (other.toml() for other in others)


def _commented_unless(text: str, on: bool) -> str:
    return text if on else "\n".join(line if line.startswith("#") else f"# {line}" for line in text.split("\n"))
