"""Works through a branch's queue with real `git cherry-pick`."""

from msgspec.structs import replace

from backport.git import trailers
from backport.git.conflicts import attributed, read_conflicts, unmerged_stages
from backport.git.merge_tree import Merge
from backport.git.repository import Commit, Repository
from backport.picking.sequencer.prefetch import sequels_of, with_sequels
from backport.picking.sequencer.sequencer import Result, Walk
from backport.picking.worktree.cherry_pick import apply, failure, is_waiting_at, staged_files, undo_half_pick
from backport.picking.worktree.files import in_the_way, written_by
from backport.picking.worktree.staged_resolution import CONTINUE, made_by_hand, refuse_markers, resolved, unresolved
from backport.record.state import Batch, SeriesState, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git import to_bytes


class Picker(Walk):
    def __init__(self, repository: Repository, state: SeriesState, batch: Batch) -> None:
        super().__init__(repository, state, batch)
        # Any other clean-up would drop the lines of a message that start with '#', and a verbose commit all that
        # follows a scissors line. Housekeeping can wait.
        settings = ("commit.cleanup=whitespace", "commit.verbose=false", "maintenance.auto=false")
        self._git = repository.git.configured(*settings, "diff.algorithm=histogram", "submodule.recurse=false")

    def run(self) -> None:
        if not self._batch.warned:
            sequels = sequels_of(self._repository, self._batch)()
            self._batch.queue[:] = [with_sequels(step, sequels) for step in self._batch.queue]
            self._batch.warned = True
        super().run()
        if not self._batch.queue:
            self._finish()

    def resume(self, note: str, accept: bool) -> None:
        """Commits the resolution, or takes up what a person did with plain git."""
        if not self._batch.queue:
            return
        step = replace(self._batch.queue[0], note=note or self._batch.queue[0].note)
        self._batch.skipping = False
        self._queue.hold(step)
        made = made_by_hand(self._repository, step, self._batch.head)
        if self._still_waits(step, committed=made is not None):
            auto = any(each.unreviewed for each in step.conflicts)
            self._commit_resolution(self._accept(step) if accept or auto else step, *["--no-verify"] * auto)
        elif operation := self._repository.operation():
            raise RefusedError(
                f"A git {operation} of your own is in progress.", hint=f"Finish it, then run {CONTINUE}."
            )
        elif made:
            self._adopt(step, made)
        elif staged := staged_files(self._git):
            raise RefusedError(
                f"git is no longer picking {step.label}, but {staged[0]} has staged changes.",
                hint=f"Commit them with `git commit -C {step.applies[:12]}`, or stash them. Then run {CONTINUE}.",
            )
        else:
            self._batch.head = self._repository.head()
            self._queue.hold(replace(step.without_advice(), outcome="pending", conflicts=()))

    def _still_waits(self, step: Step, *, committed: bool) -> bool:
        """Whether git waits at the step, once what a kill or a full disk left half done is cleared away."""
        waiting = is_waiting_at(self._repository, step)
        if committed:
            if waiting and not staged_files(self._git):
                self._git.run("cherry-pick", "--quit")
                return False
            return waiting
        if step.outcome == "conflict" and self._batch.as_left:
            return waiting
        unfinished = unmerged_stages(self._git) if waiting else not self._repository.operation()
        return not (unfinished and undo_half_pick(self._repository, step)) and waiting

    def prepare_skip(self) -> None:
        if self._batch.skipping:
            raise RefusedError(
                f"The last --skip is done, but was cut short at {self._batch.queue[0].label}.", hint=f"Run {CONTINUE}."
            )
        if made_by_hand(self._repository, self._batch.queue[0], self._batch.head):
            raise RefusedError(f"{self._batch.queue[0].label} has been committed already.", hint=f"Run {CONTINUE}.")

    def skip(self, note: str) -> None:
        """The caller has cleared the working tree."""
        step, self._batch.skipping = self._batch.queue[0], True
        conflicts = tuple(replace(attributed(each, {}), resolution=None) for each in step.conflicts)
        self._settle_as(
            "skipped", replace(step, conflicts=conflicts, note=note).without_advice(), self._repository.head()
        )

    def _save(self) -> None:
        save_state(self._repository, self._state)

    def _apply(self, step: Step, written: dict[str, str]) -> Result:
        message = self._message(step)
        result = apply(self._repository, self._git, step, message, written)
        return self._with_record(result, message) if isinstance(result, str) else result

    def _reword(self, step: Step, commit: str) -> str:
        return self._amend(self._message(step))

    def _take(self, step: Step, merge: Merge, tree: str) -> None:
        from backport.picking.sequencer.conflict_handler import taken
        from backport.picking.worktree.suggested_files import write_suggestions

        others = {path: "" for each in step.conflicts if each.suggestion for path in each.suggestion.elsewhere}
        if in_the_way(self._repository, others):
            self._stop(step, merge, tree)
            return
        step = taken(self._git, step, self._batch.head, step.conflicts, unreviewed=True)
        self._stop(step, merge, tree)
        write_suggestions(self._repository, step.conflicts)
        # As for a clean pick, no hook runs: what one rewrote would pass for a person's work.
        self._commit_resolution(step, "--no-verify")

    def _stop(self, step: Step, merge: Merge, tree: str) -> None:
        self._batch.as_left, self._batch.skipping = merge.tree, False
        self._queue.hold(step)
        # Someone who finishes with plain git commits this message, and so keeps the record.
        by_hand = tuple(each if each.resolution else attributed(each, {}) for each in step.conflicts)
        message = self._message(replace(step, conflicts=by_hand).without_advice())
        (self._repository.git_dir / "MERGE_MSG").write_bytes(to_bytes(message))

    def _accept(self, step: Step) -> Step:
        from backport.picking.sequencer.conflict_handler import taken
        from backport.picking.worktree.suggested_files import untouched, write_suggestions

        free = untouched(self._repository, step.conflicts, self._batch.as_left) if self._batch.as_left else []
        new = [each for each in free if not each.resolution]
        step = taken(self._git, step, self._batch.head, new, unreviewed=False)
        self._queue.hold(step)
        write_suggestions(self._repository, free)
        unmerged = unmerged_stages(self._git)
        if edited := [each.path for each in step.conflicts if each.suggestion and each.path in unmerged]:
            what = "The suggestion would overwrite your edits, so it was not taken for"
            raise unresolved(what, edited, "Finish each, and `git add` it")
        return step

    def _commit_resolution(self, step: Step, *options: str) -> None:
        if stages := unmerged_stages(self._git):
            if not step.conflicts:  # A kill came between git's stop and our note of it.
                conflicts = read_conflicts(self._git, stages, step.applies, "HEAD")
                self._queue.hold(replace(step, outcome="conflict", conflicts=conflicts))
            offered = any(each.suggestion and each.path in stages for each in step.conflicts)
            advice = "Resolve each, and `git add` or `git rm` it" + "; --accept takes the suggestions" * offered
            raise unresolved("Not resolved yet", list(stages), advice)
        unstaged = self._git.fields("diff", "--name-only", "-z", "--ignore-submodules=all")
        written = written_by(self._repository, self._repository.commit(step.applies))
        own = {*written, *staged_files(self._git), *(each.path for each in step.conflicts)}
        if forgotten := [path for path in unstaged if path in own]:
            raise unresolved("Edited since `git add`", forgotten, "`git add` each, or `git restore` it")
        tree = self._git.text("write-tree")
        step = resolved(self._git, step, "HEAD", tree)
        if staged_files(self._git):
            step = self._checked(step, tree)
            message = self._message(step)
            result = self._git.attempt("commit", "--quiet", *options, "--file=-", stdin=message)
            if result.code:
                raise failure(f"git cannot commit {step.label}; your resolution is still staged", result)
            self._settle_as("picked", step, self._with_record("HEAD", message))
            return
        self._git.run("cherry-pick", "--abort")
        if step.conflicts:
            notice = PickWarning(WarningKind.EMPTIED, "Its resolution left no change to commit.")
            self._settle_as("skipped", replace(step, differences=()).with_warnings(notice), self._repository.head())
        else:  # Its commit failed and it was unstaged, which says nothing about the release.
            self._queue.hold(replace(step, outcome="pending", differences=()))

    def _adopt(self, step: Step, made: Commit) -> None:
        on_top = made.id == self._repository.head()
        refuse_markers(self._git, step, made.parents[0], "HEAD", "Remove them and `git commit --amend`")
        recorded = step.release_only or "\nBackport-Pick: " in made.message
        if on_top and not step.release_only and (step.conflicts or not recorded):
            own_words = None if recorded else made.message.replace(trailers.picked_line(step.source), "")
            step = self._checked(resolved(self._git, step, made.parents[0], made.id), made.id)
            self._amend(self._message(step, own_words))
        elif on_top and not step.release_only:  # A kill came before the pick was checked.
            if warnings := self._checked(replace(step, warnings=()), made.id).warnings:
                written = trailers.parse(made.message)
                step = step.with_warnings(*(written.steps[-1].warnings if written else ()), *warnings)
                self._amend(self._message(step))
        elif not recorded:
            # Its message cannot be changed without rewriting the commits above it, so a neighbour speaks for it.
            self._state.unnoted.append(
                replace(
                    resolved(self._git, step, made.parents[0], made.id, check=False), outcome="picked", commit=made.id
                )
            )
            self._queue.advance(replace(step, outcome="picked"), self._repository.head())
            return
        self._settle_as("picked", step, self._repository.head())

    def _signature(self) -> str | None:
        return self._repository.signature() if self._batch.signoff else None

    def _finish(self) -> None:
        """Notes the last picks that made no commit on the top commit, unless anything else holds that commit."""
        if self._state.unnoted and self._is_ours_alone(head := self._repository.commit("HEAD")):
            record = trailers.parse(head.message)  # A kill may have come after the amend.
            if not record or record.steps[-len(self._state.unnoted) :] != self._state.unnoted:
                self._amend(trailers.noted_message(head.message, self._state.series, self._state.unnoted))
            self._state.unnoted, self._batch.head = [], self._repository.head()
        self._state.batch = None
        save_state(self._repository, self._state)

    def _is_ours_alone(self, commit: Commit) -> bool:
        """Whether a new id for it would leave no ref, push or run behind."""
        from backport_evidence.storage.store import Store

        refs = ("refs/heads", "refs/remotes", "refs/tags")
        holders = self._git.text("for-each-ref", f"--contains={commit.id}", "--format=%(refname)", *refs).split()
        return (
            holders == [f"refs/heads/{self._state.branch}"]
            and commit.id not in (self._state.series.base, self._state.pushed)
            and Store(self._repository.data).latest(lambda subject: subject.head == commit.id) is None
        )

    def _with_record(self, commit: str, message: str) -> str:
        """Puts the message back if a hook has taken the record out of it."""
        made = self._repository.commit(commit)
        return made.id if trailers.keeps_record(made.message, message) else self._amend(message, hooks=False)

    def _amend(self, message: str, *, hooks: bool = True) -> str:
        git = self._git if hooks else self._git.configured("core.hooksPath=/dev/null")
        options = ("--quiet", "--amend", "--only", "--allow-empty", "--no-verify", "--file=-")
        result = git.attempt("commit", *options, stdin=message)
        if result.code:
            raise failure("git cannot add the record to the last commit", result)
        return self._with_record("HEAD", message) if hooks else self._repository.head()
