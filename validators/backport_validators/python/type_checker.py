"""Runs ty on the Python files of a commit, for the errors that mean that a line cannot work."""

import json
import re
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Collection
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from backport_validators.python.callees import Callees
from backport_validators.python.project_layout import Layout
from backport_validators.python.versions import oldest_python

SOURCES = (".py", ".pyi")
_TIME_LIMIT = 120
_QUOTED = re.compile(r"`([^`]*)`")
_NAMES_CALLEE = re.compile(r" (?:of|to) [a-z ]*`(?!object\.__init__)")


class Fault(Enum):
    SYNTAX = auto()  # It is too new for the oldest Python that the project supports.
    NAME = auto()
    MODULE = auto()
    IMPORTED_NAME = auto()
    MODULE_ATTRIBUTE = auto()
    ATTRIBUTE = auto()
    CALL = auto()
    RESULT = auto()  # What a call returns is awaited or unpacked, and cannot be, or it must be awaited and is not.


_RULES = {
    "invalid-syntax": Fault.SYNTAX,
    "unresolved-reference": Fault.NAME,
    "import-not-found": Fault.MODULE,
    "missing-module-member": Fault.IMPORTED_NAME,
    "missing-attribute": Fault.ATTRIBUTE,
    **dict.fromkeys(("unknown-argument", "missing-argument", "too-many-positional-arguments"), Fault.CALL),
    **dict.fromkeys(("parameter-already-assigned", "positional-only-parameter-as-kwarg"), Fault.CALL),
    **dict.fromkeys(("invalid-await", "unused-coroutine", "invalid-assignment"), Fault.RESULT),
}


class CodeError(NamedTuple):
    path: str
    line: int
    fault: Fault
    name: str  # the module, name, attribute, parameter or callee that is at fault, if there is one
    owner: str  # the module, type or function that should have it
    message: str

    @property
    def key(self) -> tuple[Fault, str, str]:
        """What the same error has in common at other commits, where a type may be spelt otherwise."""
        return self.fault, self.name, "" if self.fault is Fault.ATTRIBUTE else self.owner.rpartition(".")[2]


class TypeCheckerError(Exception):
    pass


class TypeChecker:
    """Keeps one commit's Python files in a temporary folder, and rewrites only those that differ in the next.

    ty sees neither the project's settings nor any installed package, so it says the same on every machine.
    """

    def __init__(self) -> None:
        self._written: dict[str, str] = {}

    def errors(self, layout: Layout, paths: Collection[str]) -> list[CodeError]:
        root = self._export(layout)
        paths = [path for path in paths if path in self._written]
        if not paths:
            return []
        roots = dict.fromkeys(str(root / folder) for path in paths for folder in layout.roots_for(path))
        oldest = oldest_python(layout.tree)
        options = ["--python-version", f"3.{min(max(oldest, 7), 15)}"] if oldest else []
        options += ["--config", f"environment.root={json.dumps(list(filter(_is_folder, roots)), ensure_ascii=False)}"]
        callees = cache(lambda path: Callees((root / path).read_bytes()))
        found = (_read_error(each, callees) for each in self._run([*options, *(f"./{path}" for path in paths)], root))
        return [error for error in found if error]

    def _run(self, arguments: list[str], root: Path) -> Any:
        from ty import find_ty_bin

        own = ["--config-file", str(self._folder / "ty.toml"), "--python", str(self._folder), "--python-platform=all"]
        try:
            command = [find_ty_bin(), "check", "--output-format=gitlab", "--exit-zero", *own, *arguments]
            done = subprocess.run(command, cwd=root, env={}, capture_output=True, timeout=_TIME_LIMIT, check=True)
            return json.loads(done.stdout or "[]")
        except subprocess.CalledProcessError as error:
            raise TypeCheckerError(f"ty failed: {error.stderr.decode(errors='replace').strip()[-300:]}") from error
        except subprocess.TimeoutExpired as error:
            raise TypeCheckerError(f"ty did not finish in {_TIME_LIMIT} s.") from error
        except (OSError, ValueError) as error:
            raise TypeCheckerError(f"ty cannot be run: {error}") from error

    def _export(self, layout: Layout) -> Path:
        root, files = self._folder / "project", layout.tree.files
        sources = (path for path in files if path.endswith(SOURCES) and path.isprintable() and "/../" not in f"/{path}")
        wanted = {path: files[path].id for path in sources if files[path].is_file}
        for path in self._written.keys() - wanted.keys():
            (root / path).unlink(missing_ok=True)
            folder = (root / path).parent
            while folder != root and folder.exists() and not any(folder.iterdir()):  # It would be a namespace package.
                folder.rmdir()
                folder = folder.parent
        for path, content in layout.tree.read(
            path for path in wanted if wanted[path] != self._written.get(path)
        ).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.decode("utf-8-sig", "replace").encode())  # ty reads only UTF-8.
        self._written = wanted
        return root

    @cached_property
    def _folder(self) -> Path:
        """A virtual environment without packages, which holds the project too."""
        folder = Path(tempfile.mkdtemp(prefix="backport-ty-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        (folder / "lib/python3.13/site-packages").mkdir(parents=True)
        (folder / "pyvenv.cfg").write_text("home = /\n")
        (folder / "ty.toml").touch()
        return folder


def _is_folder(path: str) -> bool:
    return Path(path).is_dir()


def _read_error(diagnostic: Any, callees: Callable[[str], Callees]) -> CodeError | None:
    rule, _, message = diagnostic["description"].partition(": ")
    fault, names = _RULES.get(rule), _QUOTED.findall(message)
    # To set a new attribute works, and other faults of syntax are the compiler's to find.
    if (
        not fault
        or message.startswith("Unresolved attribute")
        or (fault is Fault.SYNTAX and " on Python 3." not in message)
        or (rule == "invalid-assignment" and "values to unpack" not in message)
    ):
        return None
    if fault is Fault.ATTRIBUTE and message.startswith("Module"):
        fault = Fault.MODULE_ATTRIBUTE
    name, owner = (names[-1], names[0]) if len(names) > 1 else ("".join(names), "")
    path, span = diagnostic["location"]["path"], diagnostic["location"]["positions"]
    end = span["end"]["line"], span["end"]["column"]
    if fault is Fault.RESULT:
        name, owner = callees(path).by_call.get(end, "").rpartition(".")[2], ""
        if not name:
            return None
    elif fault is Fault.CALL and _NAMES_CALLEE.search(message):
        name, owner = owner, name
    elif fault is Fault.CALL:
        table = callees(path).by_call if rule == "missing-argument" else callees(path).by_argument
        name, owner = next(filter(str.isidentifier, names), ""), table.get(end, "")
        if not name and owner.islower() and owner not in ("cls", "super().__init__"):
            return None  # It is a variable, and its `Callable[...]` annotation binds nobody.
    return CodeError(path, span["begin"]["line"], fault, name, owner, message)
