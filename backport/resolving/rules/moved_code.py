"""The rules for code that the release keeps elsewhere: they find its lines, and make the pick's edits there."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from posixpath import commonprefix, splitext

from backport.analysis.source_lines import is_doc
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import edits
from backport.resolving.base.indentation import indent_of, is_distinctive, non_blank
from backport.resolving.base.proposal import File, Proposal, describe_lines
from backport.resolving.base.three_way import Lines, ending_of, split_lines
from backport.resolving.rules.line_merge import CONTEXT, DisplacedEdit, displaced_edit
from backport_validators.system.git import to_bytes

# How many lines above and below an edit must match too, the most first.
_WINDOWS = sorted(product(range(CONTEXT + 1), repeat=2), key=sum, reverse=True)
_MOST_EDITS = 100
_MOST_SEARCHED = 300
_MOST_HOMES = 5
_SAME_ORIGIN = 0.1  # Unrelated files share fewer of their longer lines.


def absent_file(context: ConflictContext, path: str) -> Proposal | None:
    """Makes the change to a file that the release lacks wherever it has that code, or else leaves the change out."""
    if context.sides(path) != {"base", "source"} or path not in context.source.files or path in context.release.files:
        return None
    old, _, new = map(split_lines, context.versions(path))
    files: dict[str, File] = {}
    displaced = [displaced_edit(old, edit) for edit in edits(old, new)]
    homes = find_homes(context, path, old) if displaced else {}
    unplaced = place_edits(context, path, displaced, list(homes), files)
    if files:
        left_out = tuple(describe_left_out(path, edit) for edit in unplaced)
        return Proposal("moved-code", False, {path: None, **files}, left_out)
    related = [home for home, share in homes.items() if share >= _SAME_ORIGIN]
    hint = f" Some of its lines are in {related[0]}, which may need the change." if related else ""
    sentence = f"The release has no {path}, so its change is left out.{hint}"
    is_beside_product = is_doc(path) or path.startswith(".")  # Hidden files and folders hold the project's tooling.
    return Proposal("absent-file", is_beside_product and bool(old and new) and not related, {path: None}, (sentence,))


def renamed_folder(context: ConflictContext, path: str) -> Proposal | None:
    """Accepts a new file where git has put it, which is under the release's name for its folder."""
    if context.sides(path) != {"source"} or path in context.source.files or "~" in path:
        return None
    return Proposal("moved-code", False, {}) if context.merged.files.get(path) == context.stages[path]["3"] else None


def find_homes(context: ConflictContext, path: str, lines: Iterable[str]) -> dict[str, float]:
    """Returns the other files that have some of these lines on the release but not on main, each with its share."""
    sought = {to_bytes(line).strip() for line in lines if is_distinctive(line)}
    if not sought:
        return {}
    differing = (other for other, entry in context.release.files.items() if entry != context.base.files.get(other))
    others = [other for other in differing if other != path and splitext(other)[1] == splitext(path)[1]]
    nearest = sorted(others, key=lambda other: -len(commonprefix([other, path])))[:_MOST_SEARCHED]
    texts = context.release.read(nearest)
    found = {file: sought.intersection(map(bytes.strip, text.split(b"\n"))) for file, text in texts.items()}
    for file, text in context.base.read([file for file in found if found[file]]).items():
        found[file].difference_update(map(bytes.strip, text.split(b"\n")))
    best = sorted(found, key=lambda file: -len(found[file]))[:_MOST_HOMES]
    return {file: len(found[file]) / len(sought) for file in best if found[file]}


def place_edits(
    context: ConflictContext, path: str, displaced: list[DisplacedEdit], homes: list[str], files: dict[str, File]
) -> list[DisplacedEdit]:
    """Makes each edit in the first of `homes` that has its lines, and puts that file in `files`. Returns the others."""
    unplaced = displaced[_MOST_EDITS:]
    for edit in displaced[:_MOST_EDITS]:
        for home in homes:
            file = files.get(home) or context.current_file(home)
            if file and (text := _apply(edit, file.text, context.versions(home).base, 1 if home == path else 0)):
                files[home] = file._replace(text=text)
                break
        else:
            unplaced.append(edit)
    return unplaced


def describe_left_out(path: str, edit: DisplacedEdit) -> str:
    added, removed = non_blank(edit.new), non_blank(edit.old)
    if removed:
        what = f"change to {describe_lines(removed)}"
    else:
        what = f"addition of {describe_lines(added)}" if added else "change to blank lines"
    return f"The pick's {what} is left out of {path}: the release does not have that code."


def _apply(edit: DisplacedEdit, text: str, on_main: str, most_on_main: int) -> str | None:
    """Makes an edit where the text has its lines just once. Lines that main's text has too are only a look-alike."""
    for up, down in _WINDOWS:
        above, below = edit.above[max(len(edit.above) - up, 0) :], edit.below[:down]
        sought = above + edit.old + below
        if not any(map(is_distinctive, edit.old)) and sum(map(is_distinctive, sought)) < 2:
            continue
        needle, haystack = _stripped("".join(sought)), _stripped(text)
        place = haystack.find(needle)
        if place >= 0 and place == haystack.rfind(needle) and _stripped(on_main).count(needle) <= most_on_main:
            lines, first = split_lines(text), haystack.count("\n", 0, place)
            start = first + len(above)
            new = _reindent(edit.new, sought, lines[first : first + len(sought)])
            return None if new is None else "".join(lines[:start] + new + lines[start + len(edit.old) :])
    return None


@lru_cache(maxsize=32)
def _stripped(text: str) -> str:
    """Returns each line without the space around it, between line feeds."""
    return "\n".join(["", *(line.strip() for line in split_lines(text)), ""])


def _reindent(new: Lines, sought: Lines, found: Lines) -> Lines | None:
    """Gives new lines the indentation and the line ends of their new place. None unless all shift alike."""
    if not found[-1].endswith("\n"):
        return None
    indents = [(indent_of(a), indent_of(b)) for a, b in zip(sought, found, strict=True) if a.strip()]
    old, indent = min(indents)
    if not all(a.startswith(old) and indent + a.removeprefix(old) == b for a, b in indents):
        return None
    if old != indent:
        if not all(line.startswith(old) for line in non_blank(new)):
            return None
        new = [indent + line.removeprefix(old) if line.strip() else line for line in new]
    return [line.rstrip("\r\n") + ending_of(found[0]) for line in new]
