"""Chooses among the rules by the kind of conflict."""

from backport.resolving.base import indentation
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.edits import edits
from backport.resolving.base.proposal import File, NoRuleError, Proposal, some_lines
from backport.resolving.base.three_way import split_lines
from backport.resolving.rules import moved_code
from backport.resolving.rules.content import ContentMerge
from backport.resolving.rules.line_merge import displaced_edit

_SAME_ORIGIN = 0.1  # Unrelated files share fewer of their longer lines.


def propose(scene: ConflictContext, path: str) -> Proposal:
    """Raises NoRuleError."""
    stages = scene.stages[path]
    sides = "".join(sorted(stages))
    on_release, in_source = path in scene.release.files, path in scene.source.files
    if sides == "123":
        return _both_changed(scene, path)
    if sides == "23" and stages == {"2": scene.release.files.get(path), "3": scene.source.files.get(path)}:
        return _both_added(scene, path)
    if sides == "13" and in_source and not on_release:
        return _absent_file(scene, path)
    if sides == "12" and on_release and not in_source:
        return _deleted_file(scene, path)
    if sides == "3" and not in_source and "~" not in path and scene.merged.files.get(path) == stages["3"]:
        return Proposal("moved-code", False, {})  # git has put a new file into the release's name for its folder.
    raise NoRuleError("No rule decides where a file belongs.")


def _both_changed(scene: ConflictContext, path: str) -> Proposal:
    merge = ContentMerge(scene, path)
    if scene.text(scene.merged.files.get(path)) == scene.versions(path).release:
        raise NoRuleError("Its attributes keep git from merging it as text.")
    return merge.propose()


def _both_added(scene: ConflictContext, path: str) -> Proposal:
    _, release, source = scene.texts(path)
    for fewer, more in ((source, release), (release, source)):
        if all(edit.inserts for edit in edits(split_lines(fewer), split_lines(more))):
            return Proposal("both-added", False, {path: File(scene.mode(path), more)})
    raise NoRuleError("Both sides add their own version of the file.")


def _absent_file(scene: ConflictContext, path: str) -> Proposal:
    old, _, new = map(split_lines, scene.versions(path))
    files: dict[str, File] = {}
    strays = [displaced_edit(old, edit) for edit in edits(old, new)]
    homes = scene.homes(path, old) if strays else {}
    homeless = moved_code.rehome(scene, path, strays, list(homes), files)
    if files:
        return Proposal(
            "moved-code", False, {path: None, **files}, tuple(moved_code.left_out(path, each) for each in homeless)
        )
    like = next((home for home, share in homes.items() if share >= _SAME_ORIGIN), None)
    near = f" Some of its lines are in {like}, which may need the change." if like else ""
    sentence = f"The release has no {path}, so its change is left out.{near}"
    return Proposal("absent-file", False, {path: None}, (sentence,))


def _deleted_file(scene: ConflictContext, path: str) -> Proposal:
    old, ours = (scene.text(scene.stages[path][side]) for side in "12")
    if old is None or ours is None:
        raise NoRuleError("The pick deletes it, and the release's version cannot be compared with main's.")
    known = set(split_lines(old))
    own = [line for line in indentation.filled(split_lines(ours)) if line not in known]
    lost = (f"The pick deletes {path}, and with it the release's version of {some_lines(own)}.",) if own else ()
    return Proposal("deleted-file", not own, {path: None}, lost)
