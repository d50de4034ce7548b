"""The packages that an environment has, read from their metadata without importing them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, distributions
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


class Installed:
    """The packages in these folders, of which the first wins. `markers` describe the interpreter."""

    def __init__(self, folders: Sequence[str], markers: Mapping[str, str]) -> None:
        self.folders = folders
        self.markers = markers

    @cached_property
    def packages(self) -> dict[str, Distribution]:
        found: dict[str, Distribution] = {}
        for package in distributions(path=list(self.folders)):
            with suppress(OSError, ValueError, TypeError, KeyError):  # An interrupted install leaves no metadata.
                found.setdefault(canonicalize_name(package.name), package)
        return found

    def applies(self, requirement: Requirement, extras: Iterable[str] = ()) -> bool:
        """Whether its marker holds for the interpreter. One that cannot be judged is taken to hold."""
        marker = requirement.marker
        with suppress(ValueError, KeyError):
            return not marker or any(marker.evaluate({**self.markers, "extra": extra}) for extra in ("", *extras))
        return True

    def has(self, requirement: Requirement) -> bool:
        """Whether the package itself is there, in a version or from a URL that will do."""
        package = self.packages.get(canonicalize_name(requirement.name))
        if package is None:
            return False
        if requirement.url:
            return _plain(requirement.url) in _origins(package)
        with suppress(ValueError):
            return not requirement.specifier or requirement.specifier.contains(package.version, prereleases=True)
        return False

    def meets(self, requirement: Requirement) -> bool:
        """Whether the package is there, with what its extras add."""
        return self.has(requirement) and all(map(self.has, self.added_by_extras(requirement)))

    def added_by_extras(self, requirement: Requirement) -> list[Requirement]:
        needed = self.dependencies(requirement.name, requirement.extras) if requirement.extras else ()
        return [each for each in needed if not self.applies(each)]

    def dependencies(self, name: str, extras: Iterable[str] = ()) -> Iterator[Requirement]:
        package = self.packages.get(canonicalize_name(name))
        for text in (package.requires if package else None) or ():
            with suppress(InvalidRequirement):
                if self.applies(requirement := Requirement(text), extras):
                    requirement.name = canonicalize_name(requirement.name)
                    yield requirement

    def with_dependencies(self, requirements: Iterable[Requirement]) -> set[str]:
        """Returns the names of these packages, and of all that they depend on."""
        waiting, seen = list(requirements), set[tuple[str, frozenset[str]]]()
        while waiting:
            requirement = waiting.pop()
            key = canonicalize_name(requirement.name), frozenset(requirement.extras)
            if key not in seen:
                seen.add(key)
                waiting += self.dependencies(*key)
        return {name for name, _ in seen}

    def modules(self, name: str) -> set[str]:
        """Returns the top-level modules that a package installs."""
        package = self.packages[name]
        listing = package.read_text("top_level.txt") or package.read_text("RECORD") or ""
        return set(re.findall(r"^(\w+)(?:/|\.py,|\..*so,|$)", listing, re.MULTILINE)) - {"tests", "test", "__pycache__"}

    def describe(self, name: str) -> str:
        return self.packages[name].version if name in self.packages else "none"


def _plain(url: str) -> str:
    """Returns a URL without what installers leave out of their records, or need not agree on."""
    return re.sub(r"(?<=//)[^/@]*@|#.*|\.git(?=@|#|$)", "", unquote(url))


def _origins(package: Distribution) -> set[str]:
    """Returns the ways to write the URL that a package was installed from."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    url, vcs = _plain(origin.get("url", "")), origin.get("vcs_info")
    if not vcs:
        return {url}
    revisions = (f"@{vcs[key]}" for key in ("requested_revision", "commit_id") if key in vcs)
    return {f"{vcs['vcs']}+{url}{revision}" for revision in ("", *revisions)}
