"""The rules for a file whose text both sides changed."""

import re

from backport.resolving.base import identifiers, indentation, python_lint
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import edits
from backport.resolving.base.proposal import File, NoRuleError, Proposal, RuleUse, some_lines
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines, split_merge, uniform
from backport.resolving.rules import changelogs, moved_code, python_imports
from backport.resolving.rules.confidence import is_sure
from backport.resolving.rules.line_merge import LineMerge

# A resolution is named after the boldest rule that it needed.
_BOLDNESS = (
    "own-lines",
    "imports",
    "name-list",
    "changelog",
    "own-tokens",
    "both-added",
    "version",
    "renamed",
    "moved-code",
    "absent-code",
    "pick-wins",
)
_MOST_CONFLICTED_LINES = 2_000
_MOST_CONFLICTED_CHARACTERS = 150_000


class ContentMerge:
    def __init__(self, scene: ConflictContext, path: str) -> None:
        self._scene = scene
        self._path = path
        self._texts, self._restore_ending = uniform(scene.texts(path))
        self._replay = LineMerge()
        self._uses = self._replay.uses
        self._replayed: list[tuple[ConflictHunk, Lines]] = []
        self._left_out: list[str] = []
        self._elsewhere: dict[str, File] = {}

    def propose(self) -> Proposal:
        """Raises NoRuleError."""
        self._use_release_names()
        text = self._with_strays(self._with_variants(self._merged()))
        if python_lint.is_python(self._path):
            text = self._with_needed_imports(text)
        path, replay = self._path, self._replay
        if replay.overruled:
            self._left_out.append(f"In {path} the pick overrides the release's form of {some_lines(replay.overruled)}.")
        if replay.outdated:
            self._left_out.append(f"{path} has a newer version than {some_lines(replay.outdated)}, which is left out.")
        guesses = {use.rule for use in self._uses if not use.sure}
        if len(guesses) > 1:
            raise NoRuleError("The two sides differ in too many ways.")
        rule = max((use.rule for use in self._uses), key=_BOLDNESS.index, default="own-lines")
        sure = bool(self._uses) and not guesses and not self._left_out and is_sure(path, self._texts, self._replayed)
        files = {path: File(self._scene.mode(path), self._restore_ending(text)), **self._elsewhere}
        return Proposal(rule, sure, files, tuple(self._left_out))

    def _use_release_names(self) -> None:
        path, (base, release, source) = self._path, self._texts
        spellings = identifiers.renames(path, self._texts)
        old, new = (
            set(split_lines(identifiers.code_of(path, text))) if spellings else set() for text in (base, source)
        )
        if spellings.keys() & identifiers.names_in("", "".join(new - old)):
            self._texts = FileVersions(
                identifiers.renamed(path, base, spellings), release, identifiers.renamed(path, source, spellings)
            )
            self._uses.append(RuleUse("renamed", False))

    def _merged(self) -> str:
        parts = split_merge(self._scene.git, self._texts)
        conflicted = [line for part in parts if isinstance(part, ConflictHunk) for side in part for line in side]
        if len(conflicted) > _MOST_CONFLICTED_LINES or sum(map(len, conflicted)) > _MOST_CONFLICTED_CHARACTERS:
            raise NoRuleError("The conflict is too large.")
        lines: Lines = []
        entries = []
        for part in parts:
            if not isinstance(part, ConflictHunk):
                lines += part
            elif self._is_about_imports(part):
                self._uses.append(RuleUse("imports", True))
                lines += part.release
            elif listed := changelogs.merged_names(self._path, part, self._texts):
                self._uses.append(RuleUse("name-list", False))
                lines += listed
            elif new := changelogs.entries_without_section(self._path, part, self._texts):
                self._uses.append(RuleUse("changelog", False))
                entries.append(new)
                lines += part.release
            else:
                self._replayed.append((part, self._replay.resolve(part)))
                lines += self._replayed[-1][1]
        text = "".join(lines)
        for new in reversed(entries):
            text = changelogs.with_entries(text, new)
        return self._with_picked_imports(text) if RuleUse("imports", True) in self._uses else text

    def _is_about_imports(self, hunk: ConflictHunk) -> bool:
        """Whether the pick changes nothing here but which names are imported."""
        if not python_lint.is_python(self._path):
            return False
        theirs = edits(hunk.base, hunk.source)
        old = indentation.filled([line for edit in theirs for line in hunk.base[edit.start : edit.end]])
        new = indentation.filled([line for edit in theirs for line in edit.new])
        base, release, source = map(python_imports.import_lines, self._texts)
        before, after = (set(re.findall(r"#.*|[\w.]+", "".join(lines))) for lines in (old, new))
        changed = before ^ after
        commented = any(word.startswith("#") for word in after - before)
        return bool(release and changed) and not commented and base.issuperset(old) and source.issuperset(new)

    def _with_picked_imports(self, text: str) -> str:
        before, after = python_imports.imports_of(self._texts.base), python_imports.imports_of(self._texts.source)
        for each in after:
            text = text if each in before else python_imports.with_import(text, each, self._texts.source)
        for each in before:
            text = text if each in after else python_imports.without(text, each)
        return text

    def _with_variants(self, text: str) -> str:
        """Where the pick only moves or indents a line that the release has in another form, that form is kept."""
        replay, lines = self._replay, split_lines(text)
        on_release = {line.strip() for line in split_lines(self._texts.release)}
        for number, line in enumerate(lines if replay.variants else ()):
            if line.strip() not in on_release and (variant := replay.variants.get(line.strip())):
                lines[number] = line.replace(line.strip(), variant)
                replay.overruled = [each for each in replay.overruled if each.strip() != variant]
        return "".join(lines)

    def _with_strays(self, text: str) -> str:
        path, strays = self._path, self._replay.strays
        if not strays:
            return text
        files = {path: File("", text)}
        homeless = moved_code.rehome(self._scene, path, strays, [path], files)
        homes = self._scene.homes(path, (line for each in homeless for line in each.above + each.old + each.below))
        homeless = moved_code.rehome(self._scene, path, homeless, list(homes), files)
        self._uses.append(RuleUse("absent-code" if homeless else "moved-code", False))
        self._left_out += [moved_code.left_out(path, each) for each in homeless]
        text = files.pop(path).text
        self._elsewhere = files
        return text

    def _with_needed_imports(self, text: str) -> str:
        """Keeps an import that the release still uses, and drops one that only a part left out would use."""
        path, (base, release, source) = self._path, self._texts
        found = python_lint.report(text)
        for each in python_imports.imports_of(release) if found.undefined else ():
            if each.bound in found.undefined and each not in python_imports.imports_of(text):
                text = python_imports.with_import(text, each, release)
                self._left_out.append(f"{path} keeps its import of `{each.bound}`, which the release still uses.")
        for each in python_imports.imports_of(text) if found.unused and self._replay.strays else ():
            new = each not in python_imports.imports_of(base) + python_imports.imports_of(release)
            if new and each.bound in found.unused - python_lint.report(source).unused:
                text = python_imports.without(text, each)
                self._left_out.append(f"The import of `{each.bound}` is left out of {path}: nothing there uses it.")
        return text
