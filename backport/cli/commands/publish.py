import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from backport.cli.options.publish import PublishPrinter, links, publish_options
from backport.cli.ui.output import say
from backport.git.repository import Repository
from backport.publishing.conflict_section import take_over_command
from backport.publishing.posting import Published
from backport.publishing.publisher import Publisher, PublishOptions
from backport.publishing.release_branch import choose_branch
from backport.publishing.split.publisher import preview_parts, publish_parts

_WORKFLOW_TOKEN = (
    "If this was the workflow's own GITHUB_TOKEN, the PR's workflows wait for approval or do not start. "
    "A personal or App token avoids that."
)
_STILL_STOPPED = (
    "This checkout is still at the conflict, and your edits to it were not published. "
    "To leave it: backport cherry-pick --abort"
)


@click.command("publish", short_help="Push, open or update the PR, and post the evidence.")
@click.option("--split", is_flag=True, help="Open one PR for each source PR, stacked where they depend on each other.")
@click.option("--stack", is_flag=True, help="Like --split, but stack each PR on the one before.")
@click.option("--with-conflict", is_flag=True, help="At a conflict, open a draft for someone else to finish.")
@click.option("--onto", metavar="BRANCH", help="For picks onto a tag: the PR's base. A new one is made at the tag.")
@publish_options
def command(
    options: PublishOptions,
    split: bool,
    stack: bool,
    with_conflict: bool,
    onto: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Push the branch, open or update its PR, and post the evidence. It is safe to run again.

    It exits 0 once that is done, whatever the verdict.
    """
    repository, printer = Repository(Path.cwd()), PublishPrinter(as_json)
    published: list[Published] = []
    split = split or stack
    if split and with_conflict:
        raise click.UsageError("--with-conflict does not go with --split or --stack. Finish the series first.")
    with repository.locked():
        publisher = Publisher(repository, options._replace(with_conflict=with_conflict), printer)
        if publisher.current.backport.base != publisher.current.backport.head:
            choose_branch(publisher, onto, dry_run=dry_run)
        current = publisher.current
        if current.backport.base == current.backport.head:
            printer.did("Every pick was skipped or is on the release already, so there is no PR to open.")
            if current.state.pushed:
                printer.did("If the branch has one from before, close it.")
        elif dry_run:
            previews = preview_parts(publisher, stack) if split else [publisher.preview(current)]
            printer.did("\n\n".join(previews))
        else:
            for result in publish_parts(publisher, stack) if split else [publisher.publish(current)]:
                printer.verdict(result)
                published.append(result)
    if os.environ.get("GITHUB_ACTIONS") and any(result.action == "created" for result in published):
        say(_WORKFLOW_TOKEN, err=True)
    if published and current.backport.published_at_conflict:
        printer.did(f"Anyone can take it over with: {take_over_command(published[0].pull.number)}\n{_STILL_STOPPED}")
    if split:
        _advise_validation(printer, published)
        parts = [links(part) | {"branch": part.pull.head_branch, "base": part.pull.base} for part in published]
        printer.end(parts=parts)
    else:
        printer.end(*published)


def _advise_validation(printer: PublishPrinter, published: Sequence[Published]) -> None:
    commands = []
    for result in published:
        part, run = result.evidence.backport, result.evidence.run
        if part and not result.comment.kept and not (run and run.subject.head == part.head):
            commands.append(shlex.join(["backport", "validate", f"--base={part.base[:12]}", f"--head={part.branch}"]))
    if commands:
        printer.did("\n  ".join(["\nEach part needs a run of its own. Run these, then publish again:", *commands]))
