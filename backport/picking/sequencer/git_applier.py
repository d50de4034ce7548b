"""The Applier that commits on the user's branch, with real `git cherry-pick`."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import read_conflicts, unmerged_stages, with_attribution
from backport.git.merge_tree import Merge
from backport.git.repository import Commit
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree.cherry_pick import cherry_pick, git_failure, staged_files
from backport.picking.worktree.files import FileModes, in_the_way, written_by
from backport.picking.worktree.staged_resolution import refuse_markers, unresolved_error, with_resolution
from backport.picking.worktree.suggestions import with_suggestions_taken, write_suggestions
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.storage.store import Store
from backport_validators.system.git import to_bytes


class GitApplier:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._repository = queue.repository
        # Any other clean-up would drop the lines of a message that start with '#', and a verbose commit all that
        # follows a scissors line. Housekeeping can wait.
        settings = ("commit.cleanup=whitespace", "commit.verbose=false", "maintenance.auto=false")
        self.git = queue.repository.git.configured(*settings, "diff.algorithm=histogram", "submodule.recurse=false")

    def apply(self, step: Step, written: FileModes) -> str | Merge | None:
        message = self.queue.message_for(step)
        result = cherry_pick(self._repository, self.git, step, message, written)
        return self._restore_record(result, message) if isinstance(result, str) else result

    def reword(self, step: Step, commit: str) -> str:
        return self.amend(self.queue.message_for(step))

    def take_suggestions(self, step: Step, merge: Merge, tree: str) -> None:
        suggestions = [conflict.suggestion for conflict in step.conflicts if conflict.suggestion]
        if in_the_way(self._repository, {path: "" for suggestion in suggestions for path in suggestion.elsewhere}):
            self.stop(step, merge, tree)
            return
        step = with_suggestions_taken(self.git, step, self.queue.batch.head, step.conflicts, unreviewed=True)
        self.stop(step, merge, tree)  # After a kill, --continue takes it up from here.
        write_suggestions(self._repository, step.conflicts)
        self.commit_resolution(step, verify=False)

    def stop(self, step: Step, merge: Merge, tree: str) -> None:
        self.queue.batch.stop_at_conflict(merge.tree)
        self.queue.hold(step)
        # Someone who finishes with plain git commits this message, and so keeps the record.
        by_hand = (conflict if conflict.resolution else with_attribution(conflict, {}) for conflict in step.conflicts)
        message = self.queue.message_for(replace(step, conflicts=tuple(by_hand)).without_advice())
        (self._repository.git_dir / "MERGE_MSG").write_bytes(to_bytes(message))

    def commit_resolution(self, step: Step, *, verify: bool) -> None:
        """Commits what is staged, and settles the step. Only with `verify` do the commit hooks run."""
        # An unreviewed resolution skips them, as a clean pick does: what one rewrote would pass for a person's work.
        self._require_staged(step)
        tree = self.git.text("write-tree")
        refuse_markers(self.git, step, "HEAD", tree, "Remove them and `git add` each file")
        step = with_resolution(self.git, step, "HEAD", tree)
        if staged_files(self.git):
            step = self.queue.with_missing_names(step, tree)
            message = self.queue.message_for(step)
            options = [] if verify else ["--no-verify"]
            result = self.git.attempt("commit", "--quiet", *options, "--file=-", stdin=message)
            if result.code:
                raise git_failure(f"git cannot commit {step.label}; your resolution is still staged", result)
            self.queue.settle(step, "picked", self._restore_record("HEAD", message))
            return
        self.git.run("cherry-pick", "--abort")
        if step.conflicts:
            warning = PickWarning(WarningKind.EMPTIED, "Its resolution left no change to commit.")
            self.queue.settle(replace(step, differences=()).with_warnings(warning), "skipped", self._repository.head())
        else:  # Its commit failed and it was unstaged, which says nothing about the release.
            self.queue.hold(replace(step, outcome="pending", differences=()))

    def finish(self) -> None:
        """Ends the batch. The last steps that made no commit are noted on the top commit, if it may be amended."""
        state = self.queue.state
        if state.unnoted and self._may_amend(head := self._repository.commit("HEAD")):
            record = trailers.parse(head.message)  # A kill may have come after the amend.
            if not record or record.steps[-len(state.unnoted) :] != state.unnoted:
                self.amend(trailers.noted_message(head.message, state.series, state.unnoted))
            state.unnoted, self.queue.batch.head = [], self._repository.head()
        state.batch = None
        self.queue.save()

    def amend(self, message: str, *, hooks: bool = True) -> str:
        """Gives the top commit that message, and returns its new id."""
        git = self.git if hooks else self.git.configured("core.hooksPath=/dev/null")
        options = ("--quiet", "--amend", "--only", "--allow-empty", "--no-verify", "--file=-")
        result = git.attempt("commit", *options, stdin=message)
        if result.code:
            raise git_failure("git cannot add the record to the last commit", result)
        return self._restore_record("HEAD", message) if hooks else self._repository.head()

    def _require_staged(self, step: Step) -> None:
        """Refuses while a conflict is open, or while one of the pick's files has edits that are not staged."""
        if stages := unmerged_stages(self.git):
            if not step.conflicts:  # A kill came between git's stop and our note of it.
                conflicts = read_conflicts(self.git, stages, step.applies, "HEAD")
                self.queue.hold(replace(step, outcome="conflict", conflicts=conflicts))
            advice = "Resolve each, and `git add` or `git rm` it"
            if any(conflict.suggestion and conflict.path in stages for conflict in step.conflicts):
                advice += "; --accept takes the suggestions"
            raise unresolved_error("Not resolved yet", list(stages), advice)
        unstaged = self.git.fields("diff", "--name-only", "-z", "--ignore-submodules=all")
        written = written_by(self._repository, self._repository.commit(step.applies))
        own = {*written, *staged_files(self.git), *(conflict.path for conflict in step.conflicts)}
        if forgotten := [path for path in unstaged if path in own]:
            raise unresolved_error("Edited since `git add`", forgotten, "`git add` each, or `git restore` it")

    def _may_amend(self, commit: Commit) -> bool:
        """Returns whether a new id for the commit would leave no ref, push or run behind."""
        state, refs = self.queue.state, ("refs/heads", "refs/remotes", "refs/tags")
        holders = self.git.text("for-each-ref", f"--contains={commit.id}", "--format=%(refname)", *refs).split()
        if holders != [f"refs/heads/{state.branch}"] or commit.id in (state.series.base, state.pushed):
            return False
        return Store(self._repository.data).latest(lambda subject: subject.head == commit.id) is None

    def _restore_record(self, commit: str, message: str) -> str:
        """Puts the message back if a hook has taken the record out of it. Returns the commit's id."""
        made = self._repository.commit(commit)
        return made.id if trailers.keeps_record(made.message, message) else self.amend(message, hooks=False)
