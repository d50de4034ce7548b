"""Finds where the release keeps the lines that an edit is about."""

from functools import lru_cache

from backport.resolving.base import indentation
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import File, some_lines
from backport.resolving.base.three_way import Lines, split_lines
from backport.resolving.rules.line_merge import CONTEXT, DisplacedEdit

# How many lines above and below must match too, the most first.
_WINDOWS = sorted(((a, b) for a in range(CONTEXT + 1) for b in range(CONTEXT + 1)), key=lambda each: -sum(each))
_MOST_STRAYS = 100


def rehome(
    scene: ConflictContext, path: str, strays: list[DisplacedEdit], homes: list[str], files: dict[str, File]
) -> list[DisplacedEdit]:
    """Makes each edit in the first of `homes` that has its lines, in `files`. Returns the others."""
    homeless = strays[_MOST_STRAYS:]
    for stray in strays[:_MOST_STRAYS]:
        for home in homes:
            file = files.get(home) or scene.file(home)
            if file and (text := _edited(file.text, stray, scene.versions(home).base, allowed=int(home == path))):
                files[home] = file._replace(text=text)
                break
        else:
            homeless.append(stray)
    return homeless


def left_out(path: str, stray: DisplacedEdit) -> str:
    added, removed = indentation.filled(stray.new), indentation.filled(stray.old)
    what = f"change to {some_lines(removed)}" if removed else f"addition of {some_lines(added or stray.new)}"
    return f"The pick's {what} is left out of {path}: the release does not have that code."


def _edited(text: str, stray: DisplacedEdit, on_main: str, allowed: int) -> str | None:
    """Lines that main has there too are a look-alike, not the code that moved."""
    for up, down in _WINDOWS:
        above, below = stray.above[max(len(stray.above) - up, 0) :], stray.below[:down]
        sought = above + stray.old + below
        if sum(map(indentation.is_telling, sought)) < (1 if any(map(indentation.is_telling, stray.old)) else 2):
            continue
        needle, bare = _bare("".join(sought)), _bare(text)
        place = bare.find(needle)
        if place == bare.rfind(needle) >= 0 and _bare(on_main).count(needle) <= allowed:
            lines, first = split_lines(text), bare.count("\n", 0, place)
            start = first + len(above)
            new = _fitted(stray.new, sought, lines[first : first + len(sought)])
            return None if new is None else "".join(lines[:start] + new + lines[start + len(stray.old) :])
    return None


@lru_cache(maxsize=32)
def _bare(text: str) -> str:
    """Each line without the space around it, between line feeds."""
    return "\n".join(["", *(line.strip() for line in split_lines(text)), ""])


def _fitted(new: Lines, model: Lines, found: Lines) -> Lines | None:
    """Gives new lines the indentation and the line ends of their new place."""
    if not found[-1].endswith("\n"):
        return None
    pairs = [
        (indentation.indent_of(a), indentation.indent_of(b)) for a, b in zip(model, found, strict=True) if a.strip()
    ]
    old, indent = min(pairs)
    shifted = [(indent + a.removeprefix(old) == b and a.startswith(old)) for a, b in pairs]
    if not all(shifted) or (old != indent and not all(line.startswith(old) for line in indentation.filled(new))):
        return None
    end = "\r\n" if found[0].endswith("\r\n") else "\n"
    return [
        (indent + line.removeprefix(old) if line.strip() and old != indent else line).rstrip("\r\n") + end
        for line in new
    ]
