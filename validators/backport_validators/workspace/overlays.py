"""Installs the packages that one side lacks into a folder that is laid over the project's environment."""

import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from importlib.util import find_spec
from operator import and_
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from backport_validators.dependencies.declarations import Role
from backport_validators.dependencies.installed import Installed
from backport_validators.dependencies.needs import Needs, exact_version
from backport_validators.system.disk_cache import digest
from backport_validators.system.process import Process
from backport_validators.workspace.import_guard import CannotCompareError
from backport_validators.workspace.interpreter import Interpreter
from backport_validators.workspace.orphans import note_leader

_TIMEOUT = 3600
_MOST_ROUNDS = 30


class Overlay(NamedTuple):
    folder: Path
    packages: str  # in words, with the versions that they stand in for


class Installer(NamedTuple):
    interpreter: Interpreter
    variables: Mapping[str, str]
    cache: Path
    root: Path  # the side's worktree, from which paths in its requirements files start
    announce: Callable[[str], None]

    def overlay(self, needs: Needs) -> Overlay:
        """Returns the folder with what `needs` lacks, from the cache if it is there. Raises CannotCompareError."""
        interpreter = self.interpreter
        settings = {name: value for name, value in self.variables.items() if name.startswith(("PIP_", "UV_"))}
        declared = [(each.text, each.role.name, each.options) for each in (*needs.to_install, *needs.declared)]
        key = digest(str(interpreter.executable), interpreter.version, interpreter.packages, settings, declared)
        # The import guard and the line recorder know other people's code by this name.
        folder = self.cache / key[:32] / "site-packages"
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="draft-", dir=folder.parent) as draft:
                finished = self._install_with_dependencies(needs, Path(draft))
                with suppress(OSError):  # Another job has just installed the same.
                    finished.rename(folder)
        return Overlay(folder, _describe(folder, interpreter))

    def _install_with_dependencies(self, needs: Needs, draft: Path) -> Path:
        """Installs in rounds, without dependencies, since an installer would fill a new folder with all of them."""
        target, options = draft / "packages", dict.fromkeys(line for each in needs.to_install for line in each.options)
        target.mkdir()
        wanted: dict[str, list[Requirement]] = defaultdict(list)
        for declaration in (*needs.own, *needs.changed):
            wanted[declaration.name].append(declaration.requirement)
        laid: dict[str, str] = {}  # what the installer was asked for, by name
        for _ in range(_MOST_ROUNDS):
            present = self.interpreter.installed(target)
            needed = [each for each in _dependencies(present, wanted, laid) if each.name not in needs.projects]
            new = [each for each in needed if each not in wanted[each.name]]
            for requirement in new:
                wanted[requirement.name].append(requirement)
            lacking = (name for name, asked in wanted.items() if not all(map(present.has, asked)))
            texts = {name: text for name in lacking if (text := _joined(name, wanted[name], needs)) != laid.get(name)}
            if not (texts or new):
                return target
            if texts.keys() & laid:  # A later package needs another version of an earlier one.
                shutil.rmtree(target)
                texts = laid | texts
            if texts:
                self._install(sorted(texts.values()), list(options), draft, target)
            laid |= texts
        raise CannotCompareError(f"No versions of {', '.join(sorted(laid))} were found that fit together.")

    def _install(self, requirements: Sequence[str], options: Sequence[str], draft: Path, target: Path) -> None:
        names = ", ".join(text.partition(" @ ")[0] for text in requirements)  # A URL may hold a password.
        self.announce(f"installing {names}")
        # pip would skip a folder that two rounds share, such as bin/ or a namespace package.
        fresh, listing = Path(tempfile.mkdtemp(dir=draft)), draft / "requirements.txt"
        listing.write_text("\n".join([*map(self._from_root, options), *requirements]), encoding="utf-8")
        arguments = ["--no-deps", "--target", str(fresh), "--requirement", str(listing)]
        self._run([*self._install_command(draft), *arguments], draft, f"Installing {names}")
        shutil.copytree(fresh, target, dirs_exist_ok=True, copy_function=shutil.move)

    def _from_root(self, option: str) -> str:
        name, _, place = option.partition(" ")
        return f"{name} {(self.root / place).as_uri()}" if name == "--find-links" and ":" not in place else option

    def _install_command(self, draft: Path) -> list[str]:
        python = str(self.interpreter.executable)
        if uv := shutil.which("uv", path=self.variables.get("PATH")):
            return [uv, "pip", "install", "--compile-bytecode", "--python", python]
        install = ["install", "--disable-pip-version-check", "--no-input", "--no-user"]
        if "pip" in self.interpreter.packages:
            return [python, "-I", "-m", "pip", *install]
        lender = sys.executable if find_spec("pip") else str(draft / "pip/bin/python")
        if not Path(lender).exists():
            self._run([sys.executable, "-I", "-m", "venv", str(draft / "pip")], draft, "With no uv or pip, getting pip")
        return [lender, "-I", "-m", "pip", "--python", python, *install]

    def _run(self, command: Sequence[str], draft: Path, what: str) -> None:
        process = Process(command, cwd=self.root, env=self.variables, log=draft / "output.log")
        try:
            note_leader(self.root.parent, process.handle)
            process.wait(_TIMEOUT)
        finally:
            finished = process.end()
        if finished.exit_code != 0:
            output = finished.tail()
            errors = [line for line in output.splitlines() if line.startswith("ERROR")]
            reason = " ".join(" ".join(errors or output.splitlines()[-6:]).split())
            raise CannotCompareError(f"{what} {finished.ending}: {reason}\n{output}")


def _dependencies(
    present: Installed, wanted: Mapping[str, list[Requirement]], laid: Container[str]
) -> Iterator[Requirement]:
    """Yields all that the laid packages need, and what the wanted extras add to the environment's."""
    for name, requirements in wanted.items():
        for requirement in requirements:
            if name in laid:
                yield from present.dependencies(name, requirement.extras)
            elif present.has(requirement):
                yield from present.added_by_extras(requirement)


def _describe(folder: Path, interpreter: Interpreter) -> str:
    below, both = interpreter.installed(), interpreter.installed(folder)
    laid = sorted(Installed([str(folder)], interpreter.markers).packages)
    listed = ", ".join(f"{name} {both.describe(name)} (the environment has {below.describe(name)})" for name in laid)
    needed = ((name, each) for name in sorted(both.packages) for each in both.dependencies(name))
    clashes = (
        f"; {name} asks for {each.name}{each.specifier}"
        for name, each in needed
        if each.name in laid and not both.has(each)
    )
    return listed + "".join(clashes)


def _joined(name: str, wanted: Sequence[Requirement], needs: Needs) -> str:
    """Returns one requirement for all that is asked of a package. It takes the project's pin if that fits."""
    declared = [each for each in needs.declared if each.name == name]
    asked = [*wanted, *(each.requirement for each in declared if each.role is Role.REQUIRED)]
    if url := next((each.url for each in asked if each.url), None):
        return f"{name} @ {url}"
    specifier = reduce(and_, (each.specifier for each in asked))
    pins = (exact_version(each.requirement) for each in declared if each.role is Role.PIN)
    pin = next((pin for pin in pins if pin and specifier.contains(pin, prereleases=True)), None)
    return f"{name}=={pin}" if pin else f"{name}{specifier}"
