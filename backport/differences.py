"""How one change differs from another, whatever the lines around them."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from backport_evidence.hunks import Hunk
from backport_evidence.series import Difference, DifferenceKind
from backport_validators.git import Git, to_bytes, to_text

# For each path, each added line counted up and each removed line counted down.
Edits = dict[str, Counter[str]]
Patch = dict[str, list[Hunk]]  # by path
_PATCH = ("-r", "-p", "-U0", "-M", "--full-index", "--no-ext-diff", "--no-textconv", "--text")
_DIFF = ("--literal-pathspecs", "diff-tree", *_PATCH)
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_HUNK = re.compile(r"^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)((?:\n[-+\\].*)*)", re.MULTILINE)
_FACT = re.compile(r"^(new mode \d+|deleted file|rename from .*)", re.MULTILINE)


def patches_of_commits(git: Git, commits: Iterable[str], paths: Iterable[str] = ()) -> dict[str, Patch]:
    """Each commit against its first parent. A commit that this clone lacks is left out."""
    listing = git.text("rev-list", "--no-walk", "--parents", "--ignore-missing", "--stdin", stdin=_lines(commits))
    pairs = (" ".join(line.split()[:2]) for line in listing.splitlines())
    output = git.text(*_DIFF, "--root", "--always", "--stdin", "--", *paths, stdin=_lines(pairs))
    parts = re.split(r"^([0-9a-f]{40,64})$", output, flags=re.MULTILINE)
    return {commit: _parse(patch) for commit, patch in zip(parts[1::2], parts[2::2], strict=True)}


def patch_between(git: Git, before: str, after: str, paths: Iterable[str] = ()) -> Patch:
    return _parse(git.text(*_DIFF, before, after, "--", *paths))


def edits_of_commits(git: Git, commits: Iterable[str], paths: Iterable[str] = ()) -> dict[str, Edits]:
    return {commit: edits_of(patch) for commit, patch in patches_of_commits(git, commits, paths).items()}


def edits_between(git: Git, before: str, after: str, paths: Iterable[str] = ()) -> Edits:
    return edits_of(patch_between(git, before, after, paths))


def edits_of(patch: Patch) -> Edits:
    edits: Edits = {path: Counter() for path in patch}
    for path, hunks in patch.items():
        for hunk in hunks:
            edits[path].subtract(hunk.removed)
            # What is not a line of the file starts with NUL.
            edits[path].update(hunk.added if hunk.removed or hunk.added else [f"\0({hunk.heading})"])
    return edits


def parse_hunks(path: str, diff: str) -> list[Hunk]:
    """Reads one file's diff, made without context."""
    hunks = []
    for old_start, new_start, heading, body in _HUNK.findall(diff):
        lines = body.split("\n")
        removed, added = (tuple(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
        hunks.append(Hunk(path, int(old_start), int(new_start), removed, added, heading))
    return hunks


def combined(changes: Iterable[Edits]) -> Edits:
    total: Edits = {}
    for edits in changes:
        for path, lines in edits.items():
            total.setdefault(path, Counter()).update(lines)
    return total


def net_lines(changes: Iterable[Edits]) -> dict[str, int]:
    """What the changes add up to. Paths are left out, since files may be renamed on the way."""
    total: Counter[str] = Counter()
    for edits in changes:
        for lines in edits.values():
            total.update(lines)
    return {line: number for line, number in total.items() if number and not line.startswith("\0")}


def compare(source: Edits, pick: Edits) -> tuple[Difference, ...]:
    differences = []
    extra = {path: lines for path, lines in pick.items() if path not in source}
    for path, lines in source.items():
        if path in pick:
            differences += [_difference(path, "adapted", lines, pick[path])] if lines != pick[path] else []
        elif twin := next((other for other in extra if extra[other] == lines), None):
            differences.append(Difference(twin, "moved", (f"in {path}",)))
            del extra[twin]
        else:
            differences.append(_difference(path, "dropped", lines, Counter()))
    return (*differences, *(_difference(path, "added", Counter(), lines) for path, lines in extra.items()))


def _difference(path: str, kind: DifferenceKind, source: Counter[str], pick: Counter[str]) -> Difference:
    return Difference(path, kind, tuple(_surplus(source, pick)), tuple(_surplus(pick, source)))


def _surplus(ours: Counter[str], theirs: Counter[str]) -> Iterator[str]:
    for line, number in ours.items():
        sign = 1 if number > 0 else -1
        repeats = abs(number) - max(theirs[line] * sign, 0)
        yield from [("+" if number > 0 else "-") + line.lstrip("\0")] * repeats


def _parse(text: str) -> Patch:
    patch: Patch = {}
    for part in _FILE.split(text)[1:]:
        heading = part.partition("\n@@")[0]
        path, facts, binary = _path(heading), _FACT.findall(heading), "\0" in part
        if binary:
            facts.append(f"binary content {re.findall(r'index [0-9a-f]+[.][.]([0-9a-f]{12})', heading)[0]}")
        hunks = patch.setdefault(path, [])
        hunks += [Hunk(path, heading=fact) for fact in facts]
        hunks += [] if binary else parse_hunks(path, part)
    return patch


def _path(heading: str) -> str:
    renamed = re.search(r"^rename to (.*)$", heading, re.MULTILINE)
    names = heading.partition("\n")[0]
    name = renamed[1] if renamed else names[len(names) // 2 + 1 :]
    if name.startswith('"'):
        name = to_text(codecs.escape_decode(to_bytes(name[1:-1]))[0])
    return name if renamed else name.removeprefix("b/")


def _lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)
