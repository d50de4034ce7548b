"""Judges from what a PR changes whether it may fix something on a release, and how likely that is.

A title can raise a PR or lower it. It never hides a change that is small enough to be a fix.
"""

import ast
import re
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import is_bump, is_chore, is_feature, is_severe, says_fix
from backport.analysis.similarity import tokens
from backport.analysis.source_lines import (
    COMMENT,
    added_lines,
    is_code,
    is_doc,
    may_be_test,
    removed_lines,
    substantive,
)
from backport.git.diff import FilePatch, Patch
from backport_validators.python.parsing import parse_module
from backport_validators.python.statements import Function, has_same_code
from backport_validators.system.git import Git

SMALL_LINES = 50
_SWEEPING_FILES = 10
_MOST_PARSED = 3
_AUXILIARY = re.compile(r"(examples?|samples?|demos?|benchmarks?|scripts?|tools|utils|docker|ci)/")
_DEFINITION = re.compile(r"(async |pub |export )*(def|class|fn|func|function) [A-Za-z]")
_GUARD = re.compile(r"(if|elif|except|try|raise|catch|throw)\b")
_SYMPTOM = re.compile(r"\b(fix(es|ed)?|close[sd]?|resolve[sd]?):? (#|http)|\b[A-Z]\w+(Error|Exception)\b|Traceback")
_VERSION = re.compile(r"""(__version__|version|VERSION)["']? *[=:] *["']?\d""")


class LeftOut(Enum):
    """Why a PR is not listed. The values are public, in the JSON."""

    FEATURE = "feature"
    NEW_CODE = "new-code"
    TESTS = "tests"
    DOCS = "docs"
    TOOLING = "tooling"
    VERSIONS = "versions"


class Likelihood(NamedTuple):
    says_fix: bool
    score: int
    lines: int  # of code, in the files that the release has

    @property
    def order(self) -> tuple[bool, int, int]:
        """A key that sorts the likeliest fix first."""
        return not self.says_fix, -self.score, self.lines


def judge_paths(paths: Sequence[str], on_release: Collection[str]) -> LeftOut | None:
    """Returns why the paths alone rule a fix out, if they do. The patch then need not be read."""
    code = list(filter(is_product, paths))
    if any(path in on_release for path in code):
        return None
    if code:
        return LeftOut.NEW_CODE
    if any(not is_code(path) and not is_doc(path) for path in paths):
        return LeftOut.TESTS
    return LeftOut.DOCS if any(map(is_doc, paths)) else LeftOut.TOOLING


def judge_patch(git: Git, change: MergedChange, patch: Patch, on_release: Collection[str]) -> LeftOut | Likelihood:
    code = [file for file in patch if is_product(file.path) or is_product(file.old_path)]
    shared = [file for file in code if file.old_path in on_release or file.path in on_release]
    added, removed = substantive(added_lines(shared)), substantive(removed_lines(shared))
    lines, fix = max(len(added), len(removed)), says_fix(change.title)
    if not fix and (is_bump(change.title) or sets_only_versions(shared)):
        return LeftOut.VERSIONS
    if _keeps_behaviour(git, change, shared):
        return LeftOut.DOCS if len(shared) == len(code) else LeftOut.NEW_CODE
    new_files = [file for file in code if "new file" in file.facts]
    new_lines = sum(len(substantive(file.worded_added)) for file in new_files)
    symptom = bool(_SYMPTOM.search(change.words)) or is_severe(change.title)
    if not (fix or symptom) and lines + new_lines > SMALL_LINES:
        return LeftOut.FEATURE
    signs = (
        (2, symptom),
        (1, any(may_be_test(file.path) for file in patch)),
        (1, any(map(_GUARD.match, set(added) - set(removed)))),
        (1, lines <= SMALL_LINES // 5),
        (-1, lines > SMALL_LINES or len(shared) > _SWEEPING_FILES),
        (-1, bool(new_files) or sum(map(_defines, added)) > sum(map(_defines, removed))),
        (-3, is_chore(change.title) or (not fix and is_feature(change.title))),
        (-4, all(_AUXILIARY.match(file.path) for file in shared)),
    )
    return Likelihood(fix, sum(weight for weight, holds in signs if holds), lines)


def sets_only_versions(patch: Patch) -> bool:
    code = [file for file in patch if not is_doc(file.path)]
    lines = substantive(added_lines(code) + removed_lines(code))
    return bool(lines) and all(map(_VERSION.match, lines))


def is_product(path: str) -> bool:
    """Hidden files and folders hold the settings of CI and tools."""
    return is_code(path) and not path.startswith(".")


def _defines(line: str) -> bool:
    return bool(_DEFINITION.match(line))


def _keeps_behaviour(git: Git, change: MergedChange, files: Patch) -> bool:
    """Returns whether only comments changed, or, in Python, only those, docstrings and layout. In doubt, False."""
    python = [file for file in files if file.path.endswith(".py")]
    lines = (line for file in files if file not in python for hunk in file.hunks for line in hunk.removed + hunk.added)
    if any(file.facts for file in files) or not all(re.match(COMMENT, line.strip()) for line in lines if line.strip()):
        return False
    if len(python) > _MOST_PARSED:
        return False
    names = [(f"{change.commit.parents[0]}:{file.path}", f"{change.commit.id}:{file.path}") for file in python]
    blobs = git.blobs(name for pair in names for name in pair)
    versions = [(blobs.get(before, b""), blobs.get(after, b"")) for before, after in names]
    # Parsing is costly, and most changes are plainly to code.
    if not all(_may_be_inert(file, old) for file, (old, _) in zip(python, versions, strict=True)):
        return False
    modules = (map(_parse_without_docstrings, pair) for pair in versions)
    return all(before and after and has_same_code(before, after) for before, after in modules)


def _may_be_inert(file: FilePatch, source: bytes) -> bool:
    lines = source.split(b"\n")
    for hunk in file.hunks:
        in_string = b"".join(lines[: hunk.old]).count(b'"""') % 2 or '"""' in "".join(hunk.removed + hunk.added)
        removed, added = (tokens(line.partition("#")[0] for line in side) for side in (hunk.removed, hunk.added))
        if not in_string and removed != added:
            return False
    return True


def _parse_without_docstrings(source: bytes) -> ast.Module | None:
    module = parse_module(source)
    owners: list[ast.Module | ast.ClassDef | Function] = [module] if module else []
    for owner in owners:
        if ast.get_docstring(owner, clean=False) is not None:
            del owner.body[0]
        owners += (node for node in owner.body if isinstance(node, ast.ClassDef | Function))
    return module
