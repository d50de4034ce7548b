"""A declared dependency, and its role as the name of its file, extra or group shows it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


class Role(Enum):
    REQUIRED = auto()  # by everyone who installs the project
    OPTIONAL = auto()  # an extra, or a file for one use
    TESTING = auto()  # for tests and development
    PIN = auto()  # a lock or a constraint, which gives only the version
    TOOLING = auto()  # for docs, linters, CI, examples and other environments in which the checks do not run


_TOOLING_WORDS = re.compile(
    r"docs?|documentation|sphinx|rtd|readthedocs|spelling|lint(?:ing|ers?)?|style|format(?:ting)?|quality|typing|types"
    r"|typecheck(?:ing)?|mypy|ci|github|circleci|buildkite|build|release|publish|pkgutils|tools?|scripts|docker"
    r"|examples?|samples?|demos?|tutorials?|notebooks?|bench(?:marks?)?|min|minimum|oldest|lowest"
)
_TESTING_WORDS = re.compile(r"tests?|testing|dev|devel|develop|development")
_PLAIN_WORDS = {"requirements", "base", "common", "core", "default", "main", "prod", "production", "runtime", "deps"}


class Declaration(NamedTuple):
    name: str  # normalised
    text: str  # the whole requirement, normalised
    role: Role
    path: str
    group: str = ""  # the extra or the dependency group
    locked: bool = False  # A program wrote it, with many others.
    options: tuple[str, ...] = ()  # what its file tells the installer, such as an index

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.text)

    @property
    def place(self) -> str:
        return f"{self.path} [{self.group}]" if self.group else self.path


class Include(NamedTuple):
    path: str
    role: Role


@dataclass
class DependencyFile:
    """What one file declares."""

    path: str
    declarations: list[Declaration] = field(default_factory=list)
    includes: list[Include] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    readable: bool = True  # If not, nothing is known of what it declares.
    project: str = ""  # the name of the distribution that it describes
    requires_python: str = ""
    extras: set[str] | None = None  # None if the file does not say which there are

    def add(self, text: str, role: Role, group: str = "", *, locked: bool = False) -> None:
        try:
            requirement = Requirement(text.strip())
        except InvalidRequirement as error:
            self.faults.append(f"'{text.strip()}' is not a requirement ({str(error).splitlines()[0]})")
            return
        requirement.name = canonicalize_name(requirement.name)
        if in_tooling_folder(self.path):
            role = Role.TOOLING
        self.declarations.append(Declaration(requirement.name, str(requirement), role, self.path, group, locked))


def listed_requirements(texts: Iterable[str]) -> DependencyFile:
    """Reads the `requirements` of a check."""
    listed = DependencyFile("`requirements`")
    for text in texts:
        listed.add(text, Role.REQUIRED)
    return listed


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def in_tooling_folder(path: str) -> bool:
    return any(_TOOLING_WORDS.fullmatch(folder.lower().lstrip(".")) for folder in path.split("/")[:-1])


def role_of_group(name: str, otherwise: Role) -> Role:
    if any(map(_TOOLING_WORDS.fullmatch, words_of(name))):
        return Role.TOOLING
    return Role.TESTING if any(map(_TESTING_WORDS.fullmatch, words_of(name))) else otherwise


def role_of_file(path: str) -> Role:
    """Returns the role of what a requirements file lists."""
    folder, _, name = path.rpartition(".")[0].rpartition("/")
    # A folder says what its files are for only if it holds requirements or tests.
    purpose = re.search(r"(?:^|/)((?:requirements|tests?)(?:/.*)?)$", folder)
    label = f"{purpose[1]}/{name}" if purpose else name
    words = set(words_of(label))
    role = role_of_group(label, Role.REQUIRED if words <= _PLAIN_WORDS else Role.OPTIONAL)
    if in_tooling_folder(path):
        return Role.TOOLING
    return Role.PIN if "constraints" in words and role is not Role.TOOLING else role
