import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from backport.analysis.followups.divergence import Divergence
from backport.cli.options.branches import INCOMPLETE, branch_options, require_branches
from backport.cli.options.publish import repo_option
from backport.cli.ui.output import coloured, columns, json_option, say, say_json
from backport.forge.connection import Connection, Destination
from backport.forge.interface import Forge
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.request import PickOptions
from backport.record.reader import find_current
from backport.release.forge_prs import Asking, read_prs
from backport.release.history import ReleaseHistory
from backport.release.model import Gap, Release
from backport.release.render import release_document, render_markdown
from backport.release.survey import survey
from backport.release.tracking_issue import update_issue
from backport_evidence.errors import GitError, GitHubError, RefusedError
from backport_evidence.text import clip, first_few, printable

_FROM_GIT_ALONE = "Git alone cannot tell what was asked for, what is open, or the evidence of runs made elsewhere."
_TITLE_WIDTH = 70


@click.command("release", short_help="Show the state of a whole release, or write its notes.")
@branch_options
@repo_option
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="PRs with this label were asked for.")
@click.option("--milestone", metavar="TITLE", help="PRs in this milestone were asked for.")
@click.option("--since", metavar="TAG", help="Leave out what had landed by then. For --notes: the last version's tag.")
@click.option("--notes", is_flag=True, help="Print release notes, in Markdown.")
@click.option("--issue", is_flag=True, help="Open the release's tracking issue, or bring it up to date.")
@click.option("--offline", is_flag=True, help="Read only this clone: fetch nothing, and leave the forge out.")
@click.option("--format", "form", type=click.Choice(["table", "markdown", "json"]), default="table", show_default=True)
@json_option
def command(
    onto: str,
    source: str | None,
    remote: str | None,
    repo: str | None,
    labels: Sequence[str],
    milestone: str | None,
    since: str | None,
    notes: bool,
    issue: bool,
    offline: bool,
    form: str,
    as_json: bool,
) -> None:
    """Show each PR that was asked for, is open or has landed, and what needs a look before the release.

    Without a token it shows what git knows. It moves no branch, and exits with 0 whatever it finds.
    """
    needs_forge = bool(issue or labels or milestone)
    if offline and needs_forge:
        raise click.UsageError("--issue, --label and --milestone need the forge, so they do not go with --offline.")
    repository, gaps = Repository(Path.cwd()), list[Gap]()
    branches = Branches(repository, remote, keep_fetched=False)
    if offline:
        branches.fetches = False
    main, target = require_branches(branches, onto, source)
    try:
        for name in (main.name, *([] if target.is_tag else [target.name])):
            branches.fetch(name)
        main, target = require_branches(branches, onto, source)
    except GitError as error:
        gaps.append(Gap(f"{branches.remote} could not be reached, so this clone's branches were used.", error.hint))
    connection = Connection(repository, branches, Destination(remote, slug=repo))
    forge = _forge(connection, gaps, offline=offline, required=needs_forge)
    try:
        prs = read_prs(forge, repository, branches, main, target, Asking(labels, milestone)) if forge else None
        history = ReleaseHistory(Divergence(repository, main.commit, target.commit, _announce), target)
        start, start_name = history.start(since)
        release = survey(history, main, prs, start if since else 0)
    except GitHubError as error:
        error.hint = f"{error.hint} With --offline, it shows what git knows."
        raise
    gaps += () if since else _unlanded(repository, release, notes=notes)  # --since hides rows on purpose.
    release.gaps[:0] = gaps
    document, warnings = release_document(release), list[str]()
    arguments = PickOptions(source, remote).arguments([target.name])
    text = render_markdown(release) if form == "markdown" else "\n".join(_lines(release, arguments))
    if notes:
        from backport.release.notes import release_notes

        text, warnings = release_notes(history, release, start, start_name)
        document |= {"notes": text, "warnings": [*document["warnings"], *warnings]}
    is_json = as_json or form == "json"
    if not is_json:
        say(text)
    for warning in (*(f"{gap.message}\n  {gap.hint}" for gap in release.gaps), *warnings):
        say(f"{coloured('warning')}: {printable(warning)}", err=True)
    if not release.complete:
        say(INCOMPLETE, err=True)
    if forge and issue:
        action, tracking = update_issue(forge, release)
        say(printable(f"Issue #{tracking.number} {action}: {tracking.url}"), err=True)
        document["issue"] = {"number": tracking.number, "url": tracking.url, "action": action}
    if is_json:
        say_json(document)


def _announce(doing: str) -> None:
    say(doing, err=True)


def _forge(connection: Connection, gaps: list[Gap], *, offline: bool, required: bool) -> Forge | None:
    if offline:
        gaps.append(Gap(_FROM_GIT_ALONE, "Leave out --offline to ask the forge."))
        return None
    try:
        return connection.client
    except RefusedError as error:
        if required:
            raise
        gaps.append(Gap(f"{error} {_FROM_GIT_ALONE}", error.hint))
        return None


def _unlanded(repository: Repository, release: Release, *, notes: bool) -> Iterator[Gap]:
    """Tells of the checked-out backport's picks that are left out, since one would expect to see them."""
    with suppress(RefusedError):  # A damaged record is no reason to withhold the release.
        current = find_current(repository)
        if current is None or current.backport.onto != release.target.name:
            return
        shown = {entry.label for entry in release.entries if entry.commits or not notes}
        picked = (pick.label for pick in current.backport.picks if pick.state in ("clean", "resolved"))
        if labels := [label for label in picked if label not in shown]:
            message = f"This leaves out {first_few(labels, 5)}, which you have picked but {release.target.name} lacks."
            yield Gap(message, f"To count the picks as landed, use --onto {current.backport.branch}.")


def _lines(release: Release, branch_arguments: Sequence[str]) -> Iterator[str]:
    rows = [("PR", "State", "Backport", "Evidence", "Title")]
    for entry in release.entries:
        title = clip(" ".join(printable(entry.title).split()), _TITLE_WIDTH)
        evidence = "?" if entry.evidence == "unknown" else entry.evidence or ""
        rows.append((entry.label, coloured(entry.state), entry.carrier, evidence, title))
        rows += (("", "", "", "", f"- {printable(remark)}") for remark in entry.remarks)
    if release.entries:
        yield from (columns(rows), "")
    target, counts = release.target, release.counts
    yield printable(f"{target.shown} at {target.commit[:8]}: {release.tally}.")
    ready = [str(entry.pr) for entry in release.entries if entry.state == "asked" and entry.sources and entry.pr]
    if ready:
        yield _advice("To pick what was asked for", "cherry-pick", *ready, *branch_arguments)
    if counts["unverified"]:
        yield _advice("To check what has landed", "validate", "--base", release.base[:12], "--head", target.commit[:12])
    yield _advice("For the fixes that nobody asked for", "audit", *branch_arguments)


def _advice(purpose: str, *arguments: str) -> str:
    return printable(f"{purpose}: backport {shlex.join(arguments)}")
