"""Merges the two sides' edits word by word, so that both may change a line, or one may lay it out anew."""

from typing import NamedTuple

from backport.analysis.similarity import TOKEN
from backport.resolving.base.edits import apply_edits, clusters, edits
from backport.resolving.base.three_way import ConflictHunk, Lines, split_lines


class TokenMerge(NamedTuple):
    lines: Lines
    overruled: bool  # whether the pick's tokens took the place of some of the release's own


class _TokenizedSide:
    """The tokens of one side, and the space before each. An empty token follows the last space."""

    def __init__(self, lines: Lines, base: "_TokenizedSide | None" = None) -> None:
        text = "".join(lines)
        self.tokens = [*TOKEN.findall(text), ""]
        self.spaces = TOKEN.split(text)
        self.edits = edits(base.tokens, self.tokens) if base else []
        self.shift = 0  # how many more tokens than the base it has, up to the place being merged


def merge_tokens(hunk: ConflictHunk) -> TokenMerge | None:
    """Merges a hunk, or returns None if the two sides' edits touch: a word may depend on the one beside it."""
    base = _TokenizedSide(hunk.base)
    release, source = _TokenizedSide(hunk.release, base), _TokenizedSide(hunk.source, base)
    pieces: list[str] = []
    position, overruled, last = 0, False, len(base.tokens)
    # An empty cluster at the end takes the rest of the base along.
    for number, (start, end, ours, theirs) in enumerate([*clusters(release.edits, source.edits), (last, last, [], [])]):
        if number and start == position:
            return None
        for place in range(position, start):
            spaces = (side.spaces[place + side.shift] for side in (base, release, source))
            pieces.append(_merge_space(*spaces) + base.tokens[place])
        kept, wanted = apply_edits(base.tokens, ours, start, end), apply_edits(base.tokens, theirs, start, end)
        if ours and theirs and kept != wanted:
            # The pick wins only if it replaces everything that the release has in another form.
            if not all(any(a.start <= b.start and b.end <= a.end and not a.inserts for a in theirs) for b in ours):
                return None
            overruled = True
        side, other, tokens = (source, release, wanted) if theirs else (release, source, kept)
        before = side.spaces[start + side.shift : start + side.shift + len(tokens)]
        if tokens and end > start and not (ours and theirs):
            before[0] = _merge_space(base.spaces[start], before[0], other.spaces[start + other.shift])
        pieces += [space + token for space, token in zip(before, tokens, strict=True)]
        release.shift += len(kept) - (end - start)
        source.shift += len(wanted) - (end - start)
        position = end
    merged = "".join(pieces)
    intact = merged.endswith("\n") and TOKEN.findall(merged) == TOKEN.findall(" ".join(pieces))
    return TokenMerge(split_lines(merged), overruled) if intact else None


def _merge_space(base: str, release: str, source: str) -> str:
    """Merges the space before one token. Where both sides indent a line anew, their shifts add up."""
    if source in (base, release):
        return release
    if release == base or not all("\n" in space for space in (base, release, source)):
        return source
    breaks, _, indent = source.rpartition("\n")
    old, new = base.rpartition("\n")[2], release.rpartition("\n")[2]
    indent = new + indent.removeprefix(old) if indent.startswith(old) else new[len(old) - len(indent) :]
    return f"{breaks}\n{indent}"
