"""Works out which PRs an event is about, and to which releases they are to go."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from backport.action.inputs import ActionInputs
from backport.action.slash_command import standing_requests
from backport.action.workflow_commands import Workflow
from backport.forge.connection import Connection
from backport.forge.merge_bots import pr_named_in
from backport.forge.model import Pull
from backport.forge.settings import GitHubSettings, fill
from backport.git.branches import Branches
from backport.git.repository import Repository

_MOST_PUSHED = 100  # Each commit may cost two requests.


class Request(NamedTuple):
    pull: Pull  # It has no `merge_commit` if a comment asks ahead of the merge.
    targets: list[str]


class Triggers:
    def __init__(
        self,
        inputs: ActionInputs,
        workflow: Workflow,
        repository: Repository,
        connection: Connection,
        settings: GitHubSettings,
    ) -> None:
        self._inputs, self._workflow, self._repository = inputs, workflow, repository
        self._connection, self._settings = connection, settings

    def requests(self) -> Iterator[Request]:
        """Yields what the event asks for. If that is nothing, it says why."""
        inputs, event, tell = self._inputs, self._inputs.event, self._workflow.tell
        if event.comment and inputs.command is not None:
            yield from self._from_command(event.comment.user.login, inputs.command)
        elif event.comment and not inputs.pr:
            tell("Only a comment on a PR that starts with /backport asks for a backport.")
        elif event.after and not (inputs.pr or event.pull_request):
            yield from (Request(pull, self._all_targets(pull)) for pull in self._pushed_pulls(event.after))
        elif not (pull := self._named_pull()).merge_commit:
            tell(f"#{pull.number} is not merged, so there is nothing to backport.")
        elif targets := self._all_targets(pull):
            yield Request(pull, targets)
        else:
            tell(f"#{pull.number} has no label of the form '{self._settings.target_label}' that names another branch.")

    def _from_command(self, author: str, names: Sequence[str]) -> Iterator[Request]:
        tell = self._workflow.tell
        if not self._connection.client.can_write(author):
            tell(f"Only someone with write access can ask for a backport, and {author} has none. Ask a maintainer.")
            return
        pull = self._named_pull()
        targets = self._targets(pull, names, ()) if names else self._all_targets(pull)
        if not (pull.open or pull.merge_commit):
            tell(f"#{pull.number} was closed and not merged, so there is nothing to backport.")
        elif targets:
            yield Request(pull, targets)
        else:
            tell(f"Name a branch other than {pull.base} to backport to, as in: /backport release/1.2")

    def _named_pull(self) -> Pull:
        return self._connection.with_bot_merge(self._connection.require_pull(self._inputs.number, "the input `pr`"))

    def _pushed_pulls(self, tip: str) -> Iterator[Pull]:
        """Yields the PRs that a push has landed, oldest first."""
        event, forge = self._inputs.event, self._connection.client
        branch = event.ref.removeprefix("refs/heads/")
        # After a forced push, or on a new branch, the clone lacks what was there before.
        most = _MOST_PUSHED + 1 if event.before and self._repository.git.commit_id(event.before) else 1
        scope = ("--ignore-missing", "--end-of-options", tip, f"^{event.before or tip + '^'}")
        commits = self._repository.log("--first-parent", f"--max-count={most}", *scope)
        if len(commits) > _MOST_PUSHED:
            self._workflow.warn(f"Only the last {_MOST_PUSHED} commits are read. For older PRs, comment /backport.")
        numbers = {commit.id: pr_named_in(commit, forge.address.slug) for commit in commits[:_MOST_PUSHED][::-1]}
        if not all(numbers.values()):  # A rebase merge leaves no number in its commits.
            recent = islice(forge.recent_pulls(branch), _MOST_PUSHED)
            numbers |= {pull.commit: pull.number for pull in recent if pull.commit and pull.commit in numbers}
        for number, commit in {number: commit for commit, number in numbers.items() if number}.items():
            pull = forge.pull(number)
            if pull and not pull.merge_commit:  # A merge bot has pushed it, and closes it afterwards.
                yield pull._replace(base=branch, merge_commit=commit)
            elif pull and pull.base == branch:
                yield pull

    def _all_targets(self, pull: Pull) -> list[str]:
        """Returns every target, whatever set the event off, since GitHub drops a waiting run for a newer one."""
        return self._targets(pull, standing_requests(self._connection.client, pull.number), pull.labels)

    def _targets(self, pull: Pull, commented: Sequence[str], labels: Sequence[str]) -> list[str]:
        """A comment may name a branch, or use the short name that a label would."""
        branches, settings = Branches(self._repository).names, self._settings
        named = (name if name in branches else fill(settings.target_branch, {"name": name}) for name in commented)
        asked = dict.fromkeys([*settings.targets(labels), *named, *self._inputs.onto.split()])
        return [name for name in asked if name != pull.base]
