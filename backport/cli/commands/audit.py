from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from backport.analysis.already_applied.detector import MOST_COMMITS
from backport.analysis.followups.audit import Audit, audit
from backport.analysis.followups.mainline import MergedChange
from backport.cli.ui.output import coloured, json_option, say, say_json
from backport.git.branches import Branches, Tip
from backport.git.repository import Repository
from backport_evidence.errors import RefusedError
from backport_evidence.reports.json import SCHEMA
from backport_evidence.text import count, printable


@click.command("audit", short_help="List the reverts and fixes that a release lacks.")
@click.option("--onto", metavar="BRANCH", required=True, help="The release.")
@click.option("--from", "source", metavar="BRANCH", help="Where PRs land. Default: the remote's HEAD, main or master.")
@click.option("--remote", metavar="NAME", help="The remote that they land on.")
@json_option
def command(onto: str, source: str | None, remote: str | None, as_json: bool) -> None:
    """List which of a release's changes were reverted or fixed since, and the other fixes that it lacks.

    It changes nothing, and exits with 0 whatever it finds.
    """
    repository = Repository(Path.cwd())
    branches = Branches(repository, remote)
    target = branches.require(onto, "--onto")
    main = branches.require_source(source)
    if main.name == target.name:
        raise RefusedError(f"{target.name} is both source and target.", hint="Check --onto, or give --from.")
    main = branches.published(main)
    found = audit(repository, main.commit, target.commit, lambda doing: say(doing, err=True))
    say("\n".join(_summary(found, main, target) if as_json else _lines(found, main, target)), err=as_json)
    if as_json:
        say_json(_document(found, main, target))


def _lines(found: Audit, main: Tip, target: Tip) -> Iterator[str]:
    """Yields the report. The long lists come first, so that what matters most stays on the screen."""
    labels = [pick.change.cause.label for pick in found.affected] + [fix.change.cause.label for fix in found.missing]
    width = max(map(len, labels), default=0)
    indent = " " * (width + 18)

    def rows(change: MergedChange, doubt: str) -> Iterator[str]:
        label = change.cause.label
        landed = datetime.fromtimestamp(int(change.commit.committed.rpartition(" ")[2]), UTC)
        yield printable(f"  {landed:%Y-%m-%d}  {label:{width}}  {change.title.removesuffix(f' ({label})')}")
        if doubt:
            yield printable(indent + doubt)

    for doubted, verb in ((True, "may lack"), (False, "lacks")):
        if fixes := [fix for fix in found.missing if not fix.of and bool(fix.doubt) == doubted]:
            yield printable(f"Fixes on {main.shown} that {target.shown} {verb}:")
            for fix in fixes:
                yield from rows(fix.change, fix.doubt)
            yield ""
    if found.affected:
        yield printable(f"On {target.shown}, and reverted or followed up on {main.shown}:")
        for pick in found.affected:
            yield from rows(pick.change, pick.doubt)
            for followup in pick.followups:
                kind, message = followup.kind, printable(followup.warning.message)
                yield f"{indent}{coloured(kind, kind.ljust(9))}  {message}"
        yield ""
    yield from _summary(found, main, target)


def _summary(found: Audit, main: Tip, target: Tip) -> Iterator[str]:
    kinds = [fix.kind for fix in found.missing]
    fixes = kinds.count("fix")
    yield printable(
        f"Of {main.shown}, {target.shown} at {target.commit[:8]} lacks"
        f" {count(kinds.count('reverted'), 'revert')}, {count(kinds.count('follow-up'), 'follow-up')}"
        f" and {fixes} other {'fix' if fixes == 1 else 'fixes'}."
    )
    if not found.complete:
        yield f"Older commits were not read: the clone is shallow, or a branch has {MOST_COMMITS:,} or more of its own."
    if found.missing:
        yield printable(f"To see how one would apply: backport plan REF --onto {target.name}")


def _document(found: Audit, main: Tip, target: Tip) -> dict[str, object]:
    def entry(change: MergedChange, doubt: str) -> dict[str, object]:
        return {"pr": change.pr, "commits": [change.commit.id], "title": change.title, "doubt": doubt or None}

    picks, missing = [], []
    for pick in found.affected:
        warnings = [{"kind": followup.kind, "message": followup.warning.message} for followup in pick.followups]
        picks.append({**entry(pick.change, pick.doubt), "as": pick.carrier, "warnings": warnings})
    for fix in found.missing:
        mended = [{"commit": change.commit.id, "pr": change.pr} for change in fix.of]
        missing.append({**entry(fix.change, fix.doubt), "kind": fix.kind, "of": mended})
    heading = {"schema": SCHEMA, "onto": target.name, "base": target.commit, "from": main.name}
    return {**heading, "complete": found.complete, "picks": picks, "missing": missing}
