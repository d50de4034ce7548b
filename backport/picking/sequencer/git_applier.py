"""The Applier that commits on the user's branch, with real `git cherry-pick`, and takes up a stopped pick."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import read_conflicts, unmerged_stages, with_attribution
from backport.git.merge_tree import Merge
from backport.git.repository import Commit
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree import cherry_pick
from backport.picking.worktree.cherry_pick import CONTINUE, git_failure, staged_files, unresolved_error
from backport.picking.worktree.crash_recovery import undo_half_pick
from backport.picking.worktree.files import FileModes, in_the_way, written_by
from backport.picking.worktree.suggestions import safe_to_write, with_suggestions_taken, write_suggestions
from backport.record.state import BatchPhase
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git import to_bytes


class GitApplier:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._repository = queue.repository
        self._batch = queue.batch
        # Any other clean-up would drop the lines of a message that start with '#', and a verbose commit all that
        # follows a scissors line. Housekeeping can wait.
        settings = ("commit.cleanup=whitespace", "commit.verbose=false", "maintenance.auto=false")
        self._git = queue.repository.git.configured(*settings, "diff.algorithm=histogram", "submodule.recurse=false")

    def apply(self, step: Step, written: FileModes) -> str | Merge | None:
        message = self.queue.message_for(step)
        result = cherry_pick.pick(self._repository, self._git, step, message, written)
        return self._restore_record(result, message) if isinstance(result, str) else result

    def reword(self, step: Step, commit: str) -> str:
        return self._amend(self.queue.message_for(step))

    def take_suggestions(self, step: Step, merge: Merge, tree: str) -> None:
        suggestions = [conflict.suggestion for conflict in step.conflicts if conflict.suggestion]
        if in_the_way(self._repository, {path: "" for suggestion in suggestions for path in suggestion.elsewhere}):
            self.stop(step, merge, tree)
            return
        step = with_suggestions_taken(self._git, step, self._batch.head, step.conflicts, unreviewed=True)
        self.stop(step, merge, tree)  # After a kill, --continue takes it up from here.
        write_suggestions(self._repository, step.conflicts)
        self._commit_resolution(step, verify=False)

    def stop(self, step: Step, merge: Merge, tree: str) -> None:
        self._batch.stop_at_conflict(merge.tree)
        self.queue.hold(step)
        # Someone who finishes with plain git commits this message, and so keeps the record.
        by_hand = (conflict if conflict.resolution else with_attribution(conflict, {}) for conflict in step.conflicts)
        message = self.queue.message_for(replace(step, conflicts=tuple(by_hand)).without_advice())
        (self._repository.git_dir / "MERGE_MSG").write_bytes(to_bytes(message))

    def resume(self, note: str, accept: bool) -> None:
        """Commits the staged resolution, adopts a commit made with plain git, or has the step picked again."""
        step = replace(self._batch.queue[0], note=note or self._batch.queue[0].note)
        self._batch.end_skip()
        self.queue.hold(step)
        made = cherry_pick.find_manual_commit(self._repository, step, self._batch.head)
        if self._git_still_waits(step, committed=made is not None):
            auto = any(conflict.unreviewed for conflict in step.conflicts)
            if accept or auto:
                step = self._accept_suggestions(step)
            self._commit_resolution(step, verify=not auto)
        elif operation := self._repository.operation():
            hint = f"Finish it, then run {CONTINUE}."
            raise RefusedError(f"A git {operation} of your own is in progress.", hint=hint)
        elif made:
            self._adopt(step, made)
        elif staged := staged_files(self._git):
            hint = f"Commit them with `git commit -C {step.commit_to_pick[:12]}`, or stash them. Then run {CONTINUE}."
            raise RefusedError(f"git is no longer picking {step.label}, but {staged[0]} has staged changes.", hint=hint)
        else:
            self._batch.head = self._repository.head()
            self.queue.hold(replace(step.without_advice(), outcome="pending", conflicts=()))

    def finish(self) -> None:
        """Ends the batch. The last steps that made no commit are noted on the top commit, if it may be amended."""
        state = self.queue.state
        if state.unnoted and self._may_amend(head := self._repository.commit("HEAD")):
            record = trailers.parse(head.message)  # A kill may have come after the amend.
            if not record or record.steps[-len(state.unnoted) :] != state.unnoted:
                self._amend(trailers.noted_message(head.message, state.series, state.unnoted))
            state.unnoted, self._batch.head = [], self._repository.head()
        state.batch = None
        self.queue.save()

    def _git_still_waits(self, step: Step, *, committed: bool) -> bool:
        """Clears away what a kill or a full disk left half done, and returns whether git then waits at the step."""
        waiting = cherry_pick.is_waiting_at(self._repository, step)
        if committed:
            if waiting and not staged_files(self._git):
                self._git.run("cherry-pick", "--quit")
                return False
            return waiting
        if self._batch.phase in (BatchPhase.WAITING, BatchPhase.AUTO_RESOLVING):
            return waiting
        half_done = unmerged_stages(self._git) if waiting else not self._repository.operation()
        if half_done and undo_half_pick(self._repository, step):
            return False
        return waiting

    def _accept_suggestions(self, step: Step) -> Step:
        """Writes the suggestions for the files that no person has edited, and refuses if others are left."""
        safe = safe_to_write(self._repository, step.conflicts, self._batch.as_left) if self._batch.as_left else []
        new = [conflict for conflict in safe if not conflict.resolution]
        step = with_suggestions_taken(self._git, step, self._batch.head, new, unreviewed=False)
        self.queue.hold(step)
        write_suggestions(self._repository, safe)
        unmerged = unmerged_stages(self._git)
        if edited := [file.path for file in step.conflicts if file.suggestion and file.path in unmerged]:
            problem = "The suggestion would overwrite your edits, so it was not taken for"
            raise unresolved_error(problem, edited, "Finish each, and `git add` it")
        return step

    def _adopt(self, step: Step, made: Commit) -> None:
        """Settles the step with a commit that is on the branch already, and completes that commit's record."""
        amendable = made.id == self._repository.head() and not step.release_only
        cherry_pick.refuse_markers(self._git, step, made.parents[0], "HEAD", "Remove them and `git commit --amend`")
        recorded = step.release_only or trailers.has_pick(made.message)
        if amendable and (step.conflicts or not recorded):
            own_words = None if recorded else made.message.replace(trailers.picked_line(step.source), "")
            step = cherry_pick.with_resolution(self._git, step, made.parents[0], made.id)
            step = self.queue.with_result_warnings(step, made.id)
            self._amend(self.queue.message_for(step, own_words))
        elif amendable:  # A kill came before the pick's names were checked.
            if warnings := self.queue.with_result_warnings(replace(step, warnings=()), made.id).warnings:
                record = trailers.parse(made.message)
                step = step.with_warnings(*(record.steps[-1].warnings if record else ()), *warnings)
                self.reword(step, made.id)
        elif not recorded:
            # Its message cannot be changed without rewriting the commits above it, so a later commit takes its record.
            resolved = cherry_pick.with_resolution(self._git, step, made.parents[0], made.id)
            self.queue.state.unnoted.append(replace(resolved, outcome="picked", commit=made.id))
            self.queue.advance(replace(step, outcome="picked"), self._repository.head())
            return
        self.queue.settle(step, "picked", self._repository.head())

    def _commit_resolution(self, step: Step, *, verify: bool) -> None:
        """Commits what is staged, and settles the step. Only with `verify` do the commit hooks run."""
        # An unreviewed resolution skips them, as a clean pick does: what one rewrote would pass for a person's work.
        self._require_staged(step)
        tree = self._git.text("write-tree")
        cherry_pick.refuse_markers(self._git, step, "HEAD", tree, "Remove them and `git add` each file")
        step = cherry_pick.with_resolution(self._git, step, "HEAD", tree)
        if staged_files(self._git):
            step = self.queue.with_result_warnings(step, tree)
            message = self.queue.message_for(step)
            options = [] if verify else ["--no-verify"]
            result = self._git.attempt("commit", "--quiet", *options, "--file=-", stdin=message)
            if result.code:
                raise git_failure(f"git cannot commit {step.label}; your resolution is still staged", result)
            self.queue.settle(step, "picked", self._restore_record("HEAD", message))
            return
        self._git.run("cherry-pick", "--abort")
        if step.conflicts:
            warning = PickWarning(WarningKind.EMPTIED, "Its resolution left no change to commit.")
            self.queue.settle(replace(step, differences=()).with_warnings(warning), "skipped", self._repository.head())
        else:  # Its commit failed and it was unstaged, which says nothing about the release.
            self.queue.hold(replace(step, outcome="pending", differences=()))

    def _require_staged(self, step: Step) -> None:
        """Refuses while a conflict is open, or while one of the pick's files has edits that are not staged."""
        if stages := unmerged_stages(self._git):
            if not step.conflicts:  # A kill came between git's stop and our note of it.
                conflicts = read_conflicts(self._git, stages, step.commit_to_pick, "HEAD")
                self.queue.hold(replace(step, outcome="conflict", conflicts=conflicts))
            advice = "Resolve each, and `git add` or `git rm` it"
            if any(conflict.suggestion and conflict.path in stages for conflict in step.conflicts):
                advice += "; --accept takes the suggestions"
            raise unresolved_error("Not resolved yet", list(stages), advice)
        unstaged = self._git.fields("diff", "--name-only", "-z", "--ignore-submodules=all")
        written = written_by(self._repository, self._repository.commit(step.commit_to_pick))
        own = {*written, *staged_files(self._git), *(conflict.path for conflict in step.conflicts)}
        if forgotten := [path for path in unstaged if path in own]:
            raise unresolved_error("Edited since `git add`", forgotten, "`git add` each, or `git restore` it")

    def _may_amend(self, commit: Commit) -> bool:
        """Returns whether a new id for the commit would leave no ref, push or run behind."""
        from backport_evidence.storage.store import Store

        state, refs = self.queue.state, ("refs/heads", "refs/remotes", "refs/tags")
        holders = self._git.text("for-each-ref", f"--contains={commit.id}", "--format=%(refname)", *refs).split()
        if holders != [f"refs/heads/{state.branch}"] or commit.id in (state.series.base, state.pushed):
            return False
        return Store(self._repository.data).latest(lambda subject: subject.head == commit.id) is None

    def _restore_record(self, commit: str, message: str) -> str:
        """Puts the message back if a hook has taken the record out of it. Returns the commit's id."""
        made = self._repository.commit(commit)
        return made.id if trailers.keeps_record(made.message, message) else self._amend(message, hooks=False)

    def _amend(self, message: str, *, hooks: bool = True) -> str:
        """Gives the top commit that message, and returns its new id."""
        git = self._git if hooks else self._git.configured("core.hooksPath=/dev/null")
        options = ("--quiet", "--amend", "--only", "--allow-empty", "--no-verify", "--file=-")
        result = git.attempt("commit", *options, stdin=message)
        if result.code:
            raise git_failure("git cannot add the record to the last commit", result)
        return self._restore_record("HEAD", message) if hooks else self._repository.head()
