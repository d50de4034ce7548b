"""Takes one merged PR to a release, from wherever an earlier run has left off."""

import shlex
from pathlib import Path

from backport.action.inputs import ActionInputs
from backport.action.workflow_commands import Workflow
from backport.forge.connection import Connection, Destination
from backport.forge.model import Pull
from backport.forge.settings import load_settings
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking import operations, request
from backport.publishing.checkout_pr import check_out
from backport.publishing.commenter import Commenter
from backport.publishing.conflict_section import take_over_command
from backport.publishing.find_pr import first_open, pulls_of_branch
from backport.publishing.publisher import Publisher, PublishOptions
from backport.record.reader import require_current
from backport.validating.evidence import series_evidence
from backport_evidence.errors import GitHubError, RefusedError, UnresolvedError
from backport_evidence.model.backport import Backport
from backport_evidence.text import first_few


class Backporter:
    def __init__(
        self, inputs: ActionInputs, workflow: Workflow, repository: Repository, config: Path, source: Pull
    ) -> None:
        self._inputs, self._workflow, self._repository, self._source = inputs, workflow, repository, source
        self._branches = Branches(repository)
        self._connection = Connection(repository, self._branches, Destination())
        self._settings = load_settings(repository, repository.head(), None, config)
        self._publish_options = PublishOptions(config=config, with_conflict=inputs.with_conflict)
        self._pick_options = request.PickOptions(source.base, signoff=inputs.signoff, resolve=inputs.resolve)

    def backport(self, onto: str) -> list[dict[str, object]]:
        """Backports to one release. Returns its PR in a list, if it has one that waits for evidence."""
        repository, number = self._repository, self._source.number
        onto = self._branches.require(onto, "the label, the comment or the input 'onto'").name
        if not self._source.merge_commit:
            self._workflow.tell(f"#{number} is not merged yet. It will be backported to {onto} once it is.")
            return []
        branch = self._settings.branch_name(onto, self._source.base, [str(number)])
        pulls = pulls_of_branch(self._connection, branch, onto)
        pull = first_open(pulls)
        if pulls and not pull:
            fate = "merged" if self._connection.with_bot_merge(pulls[0]).merge_commit else "closed. Reopen it to go on"
            self._workflow.tell(f"The backport to {onto} has been {fate}:", pulls[0].url)
            return []
        self._switch_to_backport(onto, branch, pull)
        current = require_current(repository)
        backport = current.backport
        if backport.onto != onto or number not in (picked.pr for picked in backport.picks):
            raise RefusedError(f"{branch} is not a backport of #{number} to {onto}.", hint="Rename or delete it.")
        waiting: list[dict[str, object]] = []
        if pull and self._has_passed(pull):
            self._workflow.tell(f"The backport to {onto} has passed already:", pull.url)
        elif backport.unfinished and (pull or self._inputs.with_conflict):
            self._hand_over(backport, pull)
            self._tell_source()
            return []
        elif backport.unfinished:
            self._workflow.show(series_evidence(repository, current))
        elif backport.base == backport.head:
            self._workflow.tell(f"{onto} needs no backport: #{number} is {backport.picks[0].state}.")
        else:
            waiting.append(self._publish(backport, pull))
        self._tell_source()
        if backport.unfinished:
            files = first_few([conflict.path for conflict in backport.picks[0].conflicts], 10)
            command = shlex.join(["backport", "cherry-pick", str(number), *self._pick_options.arguments([onto])])
            raise UnresolvedError(f"#{number} conflicts in {files}.", hint=f"To take it up in a clone: {command}")
        return waiting

    def _switch_to_backport(self, onto: str, branch: str, pull: Pull | None) -> None:
        repository, pushed = self._repository, f"refs/remotes/origin/{branch}"
        repository.git.run("checkout", "--quiet", "--force", "--detach")  # The last target may have left a conflict.
        if pull:
            check_out(repository, f"#{pull.number}", Destination())
        elif repository.git.commit_id(pushed) and not repository.git.commit_id(f"refs/heads/{branch}"):
            # An earlier run was cut short after its push.
            repository.git.run("switch", "--quiet", "--no-track", f"--create={branch}", pushed)
        else:
            operations.start(repository, [f"#{self._source.number}"], onto, self._pick_options, branch, None)

    def _has_passed(self, pull: Pull) -> bool:
        state = self._connection.client.read_state(None, pull.base, pull.head_commit, (), checks=False, teams=False)
        return state.status is not None and state.status.state == "success"

    def _publish(self, backport: Backport, pull: Pull | None) -> dict[str, object]:
        if pull:
            self._catch_up(backport)
        publisher = Publisher(self._repository, self._publish_options, self._workflow)
        published = publisher.publish(publisher.current)
        self._workflow.tell(f"The backport to {backport.onto} waits for evidence:", published.pull.url)
        return {"pr": published.pull.number, "head": publisher.current.backport.head}

    def _hand_over(self, backport: Backport, pull: Pull | None) -> None:
        """Publishes a conflict. If its PR is there already, that completes what an earlier run may have left undone."""
        if pull is None or self._is_untouched(backport):
            if backport.published_at_conflict:
                operations.resume(self._repository, "", False, self._pick_options._replace(resolve=None))
            publisher = Publisher(self._repository, self._publish_options._replace(with_conflict=True), self._workflow)
            pull = publisher.publish(publisher.current).pull
        command = take_over_command(pull.number, signoff=self._pick_options.signoff)
        self._workflow.tell(f"The backport to {backport.onto} conflicts, and '{command}' takes it over:", pull.url)

    def _is_untouched(self, backport: Backport) -> bool:
        """Whether every commit of the branch is the Action's own."""
        commits = self._repository.log(f"{backport.base}..{backport.head}")
        own = self._repository.signature().partition(" <")[0]
        return all(commit.committed.rpartition(" ")[0] == own for commit in commits)

    def _catch_up(self, backport: Backport) -> None:
        """Refreshes the backport if its release has moved. It refuses to if the branch has a person's commits."""
        repository = self._repository
        if backport.base == self._branches.require(backport.onto, "the label").commit:
            return
        if self._is_untouched(backport):
            refreshed = operations.refresh(repository, (), self._pick_options).backport
            if not refreshed.unfinished and refreshed.base != refreshed.head:
                return
        raise RefusedError(
            f"It has moved, and {backport.branch} needs a person to follow it.",
            hint="Run `backport checkout` on its PR, then `backport refresh` and `backport publish`.",
        )

    def _tell_source(self) -> None:
        """Comments on the source PR. A failure is only a warning, since the backport is worth validating anyway."""
        try:
            Commenter(self._repository, self._publish_options, self._workflow).tell_sources(None)
        except GitHubError as error:
            self._workflow.warn(f"{error} Run this job again to comment on #{self._source.number}.")
