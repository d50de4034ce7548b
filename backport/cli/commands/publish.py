"""backport publish"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from backport.cli.options.publish import PublishPrinter, github_options, links
from backport.cli.ui.output import say
from backport.forge.connection import Destination
from backport.forge.settings import MergeMethod
from backport.git.repository import Repository
from backport.publishing.posting import Published
from backport.publishing.publisher import Preview, Publisher, PublishOptions
from backport.publishing.split.publisher import preview_parts, publish_parts

_WORKFLOW_TOKEN = (
    "If this was the workflow's own GITHUB_TOKEN, the PR's workflows wait for approval or do not start. "
    "A personal or App token avoids that."
)


@click.command("publish", short_help="Push, open or update the PR, and post the evidence.")
@click.option("--split", is_flag=True, help="Open one PR for each source PR, stacked where they depend on each other.")
@click.option("--stack", is_flag=True, help="Like --split, but stack each PR on the one before.")
@github_options
def command(
    split: bool,
    stack: bool,
    repo: str | None,
    remote: str | None,
    push_remote: str | None,
    auto_merge: MergeMethod | None,
    config: Path | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Push the branch, open or update its PR, and post the evidence. It is safe to run again.

    It exits 0 once that is done, whatever the verdict.
    """
    repository, terminal = Repository(Path.cwd()), PublishPrinter(as_json)
    published: list[Published] = []
    split = split or stack
    with repository.locked():
        publisher = Publisher(
            repository, PublishOptions(Destination(remote, push_remote, repo), config, auto_merge), terminal
        )
        current = publisher.current
        if current.backport.base == current.backport.head:
            terminal.did("Every pick was skipped or is on the release already, so there is no PR to open.")
        elif dry_run:
            previews = preview_parts(publisher, stack) if split else [publisher.preview(current)]
            terminal.did("\n\n".join(map(_preview_text, previews)))
        else:
            for each in publish_parts(publisher, stack) if split else [publisher.publish(current)]:
                terminal.verdict(each)
                published.append(each)
    if os.environ.get("GITHUB_ACTIONS") and any(each.action == "created" for each in published):
        say(_WORKFLOW_TOKEN, err=True)
    if split:
        _advise_validation(terminal, published)
        parts = [links(each) | {"branch": each.pull.head_branch, "base": each.pull.base} for each in published]
        terminal.end(parts=parts)
    else:
        terminal.end(*published)


def _preview_text(preview: Preview) -> str:
    title, body = preview.description
    opening = f"Would open or update, against {preview.base}: {title}"
    return "\n\n".join(
        [f"Would push {preview.push}.", opening, body, "Would comment:", preview.comment, *preview.extras]
    )


def _advise_validation(terminal: PublishPrinter, published: Sequence[Published]) -> None:
    replaced = [each.evidence for each in published if not each.comment.kept]
    commands = [
        shlex.join(["backport", "validate", f"--base={part.base[:12]}", f"--head={part.branch}"])
        for evidence in replaced
        if (part := evidence.backport) and not (evidence.run and evidence.run.subject.head == part.head)
    ]
    if commands:
        terminal.did("\n  ".join(["\nEach part needs a run of its own. Run these, then publish again:", *commands]))
