"""Recognises a change that only raises the project's own version, where nothing in the project acts on the number.

Code may well act on it: a deprecation can become an error at a given version. So whatever is unclear counts as code.
"""

import logging
import re
from collections.abc import Iterator
from posixpath import basename, dirname

from packaging.version import Version

from backport_validators.python.project_version import DECLARATION, bump_in
from backport_validators.system.git_trees import Change, Tree

_CHANGELOG = re.compile(r"(changelog|changes|history|news)(\.(md|rst))?", re.IGNORECASE)
# No server or pipeline reads these. The tests run again in any case.
_UNREAD = [f":(top,exclude,glob){glob}" for glob in ("docs/**", "**/*.md", "**/*.rst", "**/*.lock", "**/test_*.py")]
_NUMBER = re.compile(r"""(?<![\w.])(["']?)v?([0-9]+(?:(?:\.|, ?)[0-9]+)+)""")
_TAKES_APART = re.compile(r"\b(?:int|float|hash|len)\b|\.(?:minor|micro|is_\w+release|(?:starts|ends)with)\b")
_log = logging.getLogger(__name__)


def only_bumps_version(change: Change, configuration: str = "") -> bool:
    """`configuration` is further text that may name the version, such as a check's expected reply."""
    paths = [path for path in change.paths if not _CHANGELOG.fullmatch(path)]
    if not paths or len(paths) > 10 or any(change.written.get(path) != path for path in paths):
        return False
    bumps = {bump_in(change, path) for path in paths}
    bump = bumps.pop()
    if bumps or bump is None:
        return False
    packages = {basename(dirname(path)) for path in paths if dirname(path)}
    obstacle = next(_uses(change.head, *bump, packages, configuration), None)
    if obstacle:
        _log.debug("the new version %s may change what the code does, because of: %s", bump[1], obstacle.strip())
    return obstacle is None


def _uses(head: Tree, old: Version, new: Version, packages: set[str], configuration: str) -> Iterator[str]:
    """Yields the signs that the project may behave otherwise under the new version."""
    gains_suffix = str(new) != new.base_version and re.sub(r"\d", "", str(new)) != re.sub(r"\d", "", str(old))
    if new <= old or new.major != old.major or len(new.release) != len(old.release) or gains_suffix:
        yield "the form of the number"
    yield from (path for path in head.files if old.base_version in path and not path.startswith("docs/"))
    starts = (f"{old.major}{dot}{minor}" for minor in range(old.minor, new.minor + 1) for dot in (".", ",", ", "))
    for line in (*_lines_with(head, [*starts], ":/"), *configuration.splitlines()):
        if not DECLARATION.fullmatch(line) and _names_a_version_between(line, old, new):
            yield line
    reads = _lines_with(head, ["__version__"], ":/*.py")
    yield from (line for line in reads if _computes_with(line, packages))


def _lines_with(tree: Tree, words: list[str], files: str) -> list[str]:
    plain = ("-hIF", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
    search = ("grep", *plain, "-f", "-", tree.commit, "--", files, *_UNREAD)
    found = tree.git.run(*search, stdin="\n".join(words) + "\n", ok=(0, 1))
    return found.text.split("\n")


def _names_a_version_between(line: str, old: Version, new: Version) -> bool:
    """Whether the line has a number that a comparison could find the two versions on different sides of."""
    first, last = Version(old.base_version), Version(new.base_version)
    is_minimum = re.search(r"min(imum)?_?version", line, re.IGNORECASE)
    for quote, number in _NUMBER.findall(line):
        named = Version(re.sub(", ?", ".", number))
        is_version = quote or number.count(".") > 1 or "version" in line.lower()
        if is_version and first <= named <= last and not (is_minimum and named <= old):
            return True
    return False


def _computes_with(line: str, packages: set[str]) -> bool:
    """Whether a line reads the project's version for anything but to report it, or to compare it as a version."""
    owners = "".join(f"|{re.escape(package)}\\." for package in packages)
    rest, reads = re.subn(rf"(?<![\w.\"'])(?:{owners})(?:\w*version\w*\.)?__version__\b", "", line)
    if not reads or DECLARATION.fullmatch(line) or re.match(r"\s*(#|from \S+ import |,?\s*$)", rest):
        return False
    reporting = "|".join(("version", "agent", r"print\(", r"\blog", *map(re.escape, packages)))
    return not re.search(reporting, rest, re.IGNORECASE) or bool(_TAKES_APART.search(rest))
