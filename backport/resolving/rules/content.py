"""The rules for a file whose text both sides changed."""

import logging
import re

from backport.resolving.base import identifiers, python_lint
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import edits
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.proposal import File, NoRuleError, Proposal, RuleUse, describe_lines
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines, split_merge, unify_endings
from backport.resolving.rules import changelogs, confidence, moved_code
from backport.resolving.rules.line_merge import LineMerge
from backport.resolving.rules.python_imports import (
    import_lines,
    imports_of,
    respelt_module,
    with_import,
    without_import,
)

# A resolution is named after the boldest rule that it needed, which is the last of these.
_BOLDNESS = (
    *("own-lines", "imports", "name-list", "own-tokens", "both-added", "version", "renamed"),
    *("moved-code", "absent-code", "pick-wins"),
)
_MOST_CONFLICTED_LINES = 2_000
_MOST_CONFLICTED_CHARACTERS = 150_000
_log = logging.getLogger(__name__)


def both_changed(context: ConflictContext, path: str) -> Proposal | None:
    """Merges a text file that both sides changed, hunk by hunk."""
    if context.sides(path) != {"base", "release", "source"}:
        return None
    return ContentMerge(context, path, context.require_mergeable(path)).propose()


class ContentMerge:
    def __init__(self, context: ConflictContext, path: str, texts: FileVersions) -> None:
        self._context, self._path = context, path
        self._texts, self._restore_ending = unify_endings(texts)
        self._line_merge = LineMerge()
        self._uses = self._line_merge.uses
        self._has_open_hunk = False  # one that a maintainer might as well resolve with main's lines
        self._reads_as_main = True  # in every hunk
        self._doubts: list[str] = []  # why the confidence is low, for the log
        self._left_out: list[str] = []
        self._elsewhere: dict[str, File] = {}

    def propose(self) -> Proposal:
        path = self._path
        self._use_release_names()
        text = self._with_displaced_edits(self._with_variants(self._merge_hunks()))
        if python_lint.is_python(path):
            text = self._with_needed_imports(text)
        rules, guesses = {use.rule for use in self._uses}, {use.rule for use in self._uses if not use.sure}
        is_open, is_large = bool(guesses) or self._has_open_hunk, confidence.is_large(self._texts)
        _log.debug("%s needs the rules %s, of which these are guesses: %s", path, sorted(rules), sorted(guesses))
        if is_large and not self._reads_as_main:
            self._doubts.append("the pick adds many lines to it")
        if rules & {"imports", "version"}:
            self._doubts.append("maintainers differ over imports and version numbers")
        if self._doubts:
            _log.debug("%s gets low confidence because %s", path, self._doubts[0])
        # A merge of words is as good as one of lines, where nobody could take main's side instead.
        sure = bool(rules) and not (guesses - {"own-tokens"} or self._doubts or self._left_out)
        if overruled := self._line_merge.overruled:
            self._left_out.append(f"In {path} the pick overrides the release's form of {describe_lines(overruled)}.")
        if outdated := self._line_merge.outdated:
            self._left_out.append(f"{path} has a newer version than {describe_lines(outdated)}, which is left out.")
        files = {path: File(self._context.mode(path), self._restore_ending(text)), **self._elsewhere}
        rule = max(rules, key=_BOLDNESS.index, default="own-lines")
        unlikely = _why_unlikely(guesses, is_open and is_large and rule != "own-lines")
        return Proposal(rule, sure, files, tuple(self._left_out), unlikely)

    def _use_release_names(self) -> None:
        """Respells main's two versions, if the pick's new lines use a name that the release spells in another way."""
        path, (base, release, source) = self._path, self._texts
        if not (spellings := identifiers.find_renames(path, self._texts)):
            return
        old, new = (set(split_lines(identifiers.code_of(path, text))) for text in (base, source))
        if spellings.keys() & identifiers.names_in("", "".join(new - old)):
            base, source = (identifiers.rename(path, text, spellings) for text in (base, source))
            self._texts = FileVersions(base, release, source)
            self._uses.append(RuleUse("renamed", False))

    def _merge_hunks(self) -> str:
        """Returns the text with each conflicting hunk resolved by the first rule that takes it."""
        parts = split_merge(self._context.git, self._texts)
        hunks = [part for part in parts if isinstance(part, ConflictHunk)]
        conflicted = [line for hunk in hunks for line in hunk.base + hunk.release + hunk.source]
        if len(conflicted) > _MOST_CONFLICTED_LINES or sum(map(len, conflicted)) > _MOST_CONFLICTED_CHARACTERS:
            raise NoRuleError("The conflict is too large.")
        lines: Lines = []
        for part in parts:
            if not isinstance(part, ConflictHunk):
                lines += part
            elif self._is_about_imports(part):
                self._uses.append(RuleUse("imports", True))
                lines += part.release
            elif names := changelogs.merge_names(self._path, part, self._texts):
                self._uses.append(RuleUse("name-list", False))
                lines += names
            else:
                lines += self._merge_lines(part)
        text = "".join(lines)
        return self._with_picked_imports(text) if RuleUse("imports", True) in self._uses else text

    def _merge_lines(self, hunk: ConflictHunk) -> Lines:
        first = len(self._uses)
        result = self._line_merge.resolve(hunk)
        if confidence.agrees_with_main(hunk, result):  # Two ways lead to the same lines, so they are no guess.
            self._uses[first:] = [use._replace(sure=True) for use in self._uses[first:]]
        else:
            self._reads_as_main = False
            if not confidence.rules_out_main(self._path, self._texts, hunk, result):
                self._has_open_hunk = True
                self._doubts.append("main's neighbouring lines might do as well")
        if doubt := confidence.doubt_about(hunk, result):
            self._doubts.append(doubt)
        return result

    def _is_about_imports(self, hunk: ConflictHunk) -> bool:
        """Returns whether the pick changes nothing here but which names are imported."""
        if not python_lint.is_python(self._path):
            return False
        theirs = edits(hunk.base, hunk.source)
        old = non_blank([line for edit in theirs for line in hunk.base[edit.start : edit.end]])
        new = non_blank([line for edit in theirs for line in edit.new])
        base, release, source = map(import_lines, self._texts)
        before, after = (set(re.findall(r"#.*|[\w.]+", "".join(lines))) for lines in (old, new))
        commented = any(word.startswith("#") for word in after - before)
        return bool(release) and before != after and not commented and base.issuperset(old) and source.issuperset(new)

    def _with_picked_imports(self, text: str) -> str:
        before, after = imports_of(self._texts.base), imports_of(self._texts.source)
        if module := respelt_module(before, after, imports_of(self._texts.release)):
            raise NoRuleError(f"The release imports from another module what main imports from `{module}`.")
        for added in (name for name in after if name not in before):
            text = with_import(text, added, self._texts.source)
        for removed in (name for name in before if name not in after):
            text = without_import(text, removed)
        return text

    def _with_variants(self, text: str) -> str:
        """Keeps the release's own form of a line that the pick only moves or indents."""
        merge, lines = self._line_merge, split_lines(text)
        on_release = {line.strip() for line in split_lines(self._texts.release)}
        for number, line in enumerate(lines):
            if line.strip() not in on_release and (variant := merge.variants.get(line.strip())):
                lines[number] = line.replace(line.strip(), variant)
                self._doubts.append("the pick moves a line that differs on the release")
                merge.overruled = [overruled for overruled in merge.overruled if overruled.strip() != variant]
        return "".join(lines)

    def _with_displaced_edits(self, text: str) -> str:
        """Makes the edits that the line merge set aside where their code is, in this file or else in another."""
        path, displaced = self._path, self._line_merge.displaced
        if not displaced:
            return text
        files = {path: File("", text)}
        unplaced = moved_code.place_edits(self._context, path, displaced, [path], files)
        sought = (line for edit in unplaced for line in edit.above + edit.old + edit.below)
        homes = moved_code.find_homes(self._context, path, sought)
        unplaced = moved_code.place_edits(self._context, path, unplaced, list(homes), files)
        self._uses.append(RuleUse("absent-code" if unplaced else "moved-code", False))
        self._left_out += [moved_code.describe_left_out(path, edit) for edit in unplaced]
        text = files.pop(path).text
        self._elsewhere = files
        return text

    def _with_needed_imports(self, text: str) -> str:
        """Keeps an import that the release still uses, and drops one that only a part left out would use."""
        # Imports that only main has are not added. With them, 1 of 22 backports matched the maintainers' own.
        path, (base, release, source) = self._path, self._texts
        report = python_lint.lint(text)
        for name in imports_of(release) if report.undefined else ():
            if name.bound in report.undefined and name not in imports_of(text):
                text = with_import(text, name, release)
                self._left_out.append(f"{path} keeps its import of `{name.bound}`, which the release still uses.")
        for name in imports_of(text) if report.unused and self._line_merge.displaced else ():
            is_new = name not in imports_of(base) + imports_of(release)
            if is_new and name.bound in report.unused - python_lint.lint(source).unused:
                text = without_import(text, name)
                self._left_out.append(f"The import of `{name.bound}` is left out of {path}: nothing there uses it.")
        return text


def _why_unlikely(guesses: set[str], is_large_and_bold: bool) -> str:
    """Returns why a result is of a kind that maintainers write in fewer than half of the cases, or else ""."""
    if len(guesses) > 1:
        return "The two sides differ in too many ways."
    if "renamed" in guesses:
        return "The pick's new lines use names that the release seems to spell in another way."
    if is_large_and_bold:
        return f"The pick adds more than {confidence.MOST_ADDED_LINES} lines, which may need main's lines beside them."
    return ""
