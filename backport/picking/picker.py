"""Works through a branch's queue with real `git cherry-pick`."""

import shlex
from itertools import takewhile

from msgspec.structs import replace

from backport import trailers
from backport.picking import presence
from backport.picking.checkout import in_the_way, lfs_warning, written_by
from backport.picking.conflicts import read_conflicts, unmerged_stages
from backport.picking.forecast import effect, merge_drivers, span_of
from backport.picking.queue import Queue, decided, with_warnings
from backport.picking.resolution import CONTINUE, made_by_hand, refuse_markers, resolved, unresolved
from backport.repository import Commit, Repository
from backport.state import Batch, State, save_state
from backport_evidence.errors import GitError, RefusedError
from backport_evidence.series import Notice, Step
from backport_evidence.store import Store
from backport_validators.git import Result, to_bytes


class Picker:
    def __init__(self, repository: Repository, state: State, batch: Batch) -> None:
        self._repository = repository
        # Any other clean-up would drop the lines of a message that start with '#', and a verbose commit all that
        # follows a scissors line. No one reads the status in the template, and housekeeping can wait.
        settings = (
            "commit.cleanup=whitespace",
            "commit.verbose=false",
            "commit.status=false",
            "maintenance.auto=false",
        )
        self._git = repository.git.configured(*settings)
        self._state = state
        self._batch = batch
        self._queue = Queue(repository, state, batch)

    def run(self) -> None:
        """Picks until the queue is empty or its first commit conflicts."""
        queue = self._batch.queue
        while queue and queue[0].outcome == "pending":
            if not self._settle_whole_pr():
                self._pick(queue[0])
        if not queue:
            self._finish()

    def resume(self, note: str) -> None:
        """Commits the resolution, or takes up what a person did with plain git."""
        if not self._batch.queue:
            return
        step = replace(self._batch.queue[0], note=note or self._batch.queue[0].note)
        self._queue.hold(step)
        waiting = self._git.commit_id("CHERRY_PICK_HEAD")
        if waiting == step.source:
            self._commit_resolution(step)
        elif operation := self._repository.operation():
            raise RefusedError(
                f"A git {operation} of your own is in progress.", hint=f"Finish it, then run {CONTINUE}."
            )
        elif made := made_by_hand(self._repository, step, self._batch.head):
            self._adopt(step, made)
        elif staged := self._staged_files():
            raise RefusedError(
                f"git is no longer picking {step.label}, but {staged[0]} has staged changes.",
                hint=f"Commit them with `git commit -C {step.source[:12]}`, or stash them. Then run {CONTINUE}.",
            )
        else:
            self._batch.head = self._repository.head()
            self._queue.hold(replace(decided(step), outcome="pending", conflicts=()))

    def require_uncommitted(self) -> None:
        if made_by_hand(self._repository, self._batch.queue[0], self._batch.head):
            raise RefusedError(f"{self._batch.queue[0].label} has been committed already.", hint=f"Run {CONTINUE}.")

    def skip(self, note: str) -> None:
        """The caller has cleared the working tree."""
        self._queue.settle(replace(decided(self._batch.queue[0]), outcome="skipped", note=note))

    def _settle_whole_pr(self) -> bool:
        """For a PR of several commits, where one by itself may conflict with its successors, or undo them."""
        queue = self._batch.queue
        span = self._batch.spans.get(queue[0].source)
        if span is None:
            return False
        steps = list(takewhile(lambda step: step.pr == queue[0].pr, queue))
        expected = effect(self._repository, span, "HEAD")
        found = presence.trace(self._repository, steps) if expected == "conflict" else None
        if expected != "nothing" and (found is None or found.doubt):
            return False
        for step in steps:
            self._queue.settle(with_warnings(replace(step, outcome="applied"), *([found.notice] if found else [])))
        return True

    def _pick(self, step: Step) -> None:
        source = self._repository.commit(step.source)
        written = written_by(self._repository, source)
        if untracked := in_the_way(self._repository, written):
            raise GitError(
                f"{step.label} would overwrite {', '.join(untracked[:5])}, which git does not track.",
                hint=f"Move that away, then run {CONTINUE}. To give up, use --abort.",
            )
        warned = with_warnings(
            step, *presence.mentions(self._repository, step), *lfs_warning(self._repository, source, written)
        )
        message = self._repository.git_dir / "BACKPORT_MSG"
        message.write_bytes(to_bytes(self._message(warned)))
        mainline = ["--mainline=1"] if len(source.parents) > 1 else []
        # As the "editor", cp puts the record into the one commit that git makes. No amend can be cut short.
        editor = {"GIT_EDITOR": f"cp {shlex.quote(str(message))}"}
        result = self._git.attempt(
            "cherry-pick", "--edit", "--no-rerere-autoupdate", *mainline, step.source, env=editor
        )
        message.unlink()
        if result.code == 0:
            self._queue.settle(replace(warned, outcome="picked"))
        elif self._git.commit_id("CHERRY_PICK_HEAD") != step.source:
            raise _failure(f"git cannot pick {step.label}", result)
        elif conflicts := read_conflicts(self._git, step.source):
            self._stop(step, replace(warned, outcome="conflict", conflicts=conflicts))
        elif self._staged_files():
            raise _failure(f"git cannot commit {step.label}", result)
        else:
            self._git.run("cherry-pick", "--abort")
            self._queue.settle(self._without_effect(step))

    def _without_effect(self, step: Step) -> Step:
        """An empty pick means that the change is there, unless a merge driver threw it away."""
        repository = self._repository
        if not merge_drivers(repository) or effect(repository, span_of(repository, step.source), "HEAD") == "nothing":
            return replace(step, outcome="applied")
        notice = Notice("discarded", "A merge driver, such as merge=ours, discarded its change. Port it by hand.")
        return with_warnings(replace(step, outcome="skipped"), notice)

    def _stop(self, step: Step, conflicted: Step) -> None:
        found = presence.trace(self._repository, [step])
        if found and not found.doubt:
            self._git.run("cherry-pick", "--abort")
            self._queue.settle(with_warnings(replace(step, outcome="applied"), found.notice))
            return
        self._queue.hold(with_warnings(conflicted, found.notice) if found else conflicted)
        # Someone who finishes with plain git commits this message, and so keeps the record.
        by_hand = replace(
            conflicted, conflicts=tuple(replace(each, resolution="manual") for each in conflicted.conflicts)
        )
        (self._repository.git_dir / "MERGE_MSG").write_bytes(to_bytes(self._message(by_hand)))

    def _commit_resolution(self, step: Step) -> None:
        if unmerged := list(unmerged_stages(self._git)):
            if not step.conflicts:  # A kill came between git's stop and our note of it.
                self._queue.hold(replace(step, outcome="conflict", conflicts=read_conflicts(self._git, step.source)))
            raise unresolved("Not resolved yet", unmerged, "Resolve each, and `git add` or `git rm` it")
        unstaged = self._git.fields("diff", "--name-only", "-z", "--ignore-submodules=all")
        written = written_by(self._repository, self._repository.commit(step.source))
        own = {*written, *self._staged_files(), *(each.path for each in step.conflicts)}
        if forgotten := [path for path in unstaged if path in own]:
            raise unresolved("Edited since `git add`", forgotten, "`git add` each, or `git restore` it")
        step = resolved(self._git, step, "HEAD", self._git.text("write-tree"))
        if self._staged_files():
            result = self._git.attempt("commit", "--quiet", "--file=-", stdin=self._message(step))
            if result.code:
                raise _failure(f"git cannot commit {step.label}; your resolution is still staged", result)
            self._queue.settle(replace(step, outcome="picked"))
            return
        self._git.run("cherry-pick", "--abort")
        if step.conflicts:
            notice = Notice("emptied", "Its resolution left no change to commit.")
            self._queue.settle(with_warnings(replace(step, outcome="skipped", differences=()), notice))
        else:  # Its commit failed and it was unstaged, which says nothing about the release.
            self._queue.hold(replace(step, outcome="pending", differences=()))

    def _adopt(self, step: Step, made: Commit) -> None:
        on_top = made.id == self._repository.head()
        refuse_markers(self._git, step, made.parents[0], "HEAD", "Remove them and `git commit --amend`")
        recorded = "\nBackport-Pick: " in made.message
        if on_top and (step.conflicts or not recorded):
            own_words = None if recorded else made.message.replace(trailers.picked_line(step.source), "")
            self._amend(self._message(resolved(self._git, step, made.parents[0], made.id), own_words))
        elif not recorded:
            # Its message cannot be changed without rewriting the commits above it, so a neighbour speaks for it.
            self._state.unnoted.append(
                replace(
                    resolved(self._git, step, made.parents[0], made.id, check=False), outcome="picked", commit=made.id
                )
            )
            self._queue.advance(replace(step, outcome="picked"))
            return
        self._queue.settle(replace(step, outcome="picked"))

    def _message(self, step: Step, text: str | None = None) -> str:
        signature = self._git.text("var", "GIT_COMMITTER_IDENT").rsplit(" ", 2)[0] if self._batch.signoff else None
        steps = [*self._state.unnoted, replace(step, outcome="picked")]
        return trailers.pick_message(
            text or self._repository.commit(step.source).message, self._state.series, steps, signature
        )

    def _staged_files(self) -> list[str]:
        return self._git.fields("diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", "HEAD")

    def _finish(self) -> None:
        """Notes the last picks that made no commit on the top commit, unless anything else holds that commit."""
        if self._state.unnoted and self._is_ours_alone(head := self._repository.commit("HEAD")):
            self._amend(trailers.noted_message(head.message, self._state.series, self._state.unnoted))
            self._state.unnoted = []
        self._state.batch = None
        save_state(self._repository, self._state)

    def _is_ours_alone(self, commit: Commit) -> bool:
        """Whether a new id for it would leave no ref, push or run behind."""
        refs = ("refs/heads", "refs/remotes", "refs/tags")
        holders = self._git.text("for-each-ref", f"--contains={commit.id}", "--format=%(refname)", *refs).split()
        return (
            holders == [f"refs/heads/{self._state.branch}"]
            and commit.id not in (self._state.series.base, self._state.pushed)
            and Store(self._repository.data).latest(lambda subject: subject.head == commit.id) is None
        )

    def _amend(self, message: str) -> None:
        options = ("--quiet", "--amend", "--only", "--allow-empty", "--no-verify", "--file=-")
        result = self._git.attempt("commit", *options, stdin=message)
        if result.code:
            raise _failure("git cannot add the record to the last commit", result)


def _failure(what: str, result: Result) -> GitError:
    return GitError(f"{what}:\n{result.reason}", hint=f"Mend that, then run {CONTINUE}. To give up, use --abort.")
