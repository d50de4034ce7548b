import os
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from backport.analysis.followups.audit import Audit, audit
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.triage import SMALL_LINES, LeftOut
from backport.cli.options.branches import INCOMPLETE, branch_options, require_branches
from backport.cli.ui.output import coloured, json_option, say, say_json
from backport.git.branches import Branches, Tip
from backport.git.repository import Repository
from backport_evidence.reports.json import SCHEMA
from backport_evidence.text import count, printable

_LEFT_OUT = {
    LeftOut.FEATURE: f"over {SMALL_LINES} lines of code, with no sign of a fix",
    LeftOut.NEW_CODE: "only code in files that the release lacks",
    LeftOut.TESTS: "only tests",
    LeftOut.DOCS: "only docs, comments or layout",
    LeftOut.TOOLING: "only the settings of CI and tools",
    LeftOut.VERSIONS: "only version numbers",
}


@click.command("audit", short_help="List the reverts and fixes that a release lacks.")
@branch_options
@click.option("--path", "paths", metavar="PATH", multiple=True, help="Only PRs that change this file or folder.")
@click.option("--all", "show_all", is_flag=True, help="Also list the PRs that are left out, by reason.")
@json_option
def command(
    onto: str, source: str | None, remote: str | None, paths: Sequence[str], show_all: bool, as_json: bool
) -> None:
    """List which of a release's changes were reverted or fixed since, and the other fixes that it lacks.

    The likeliest fixes come first, and the PRs that are left out are counted. It changes nothing, and exits with 0
    whatever it finds.
    """
    repository = Repository(Path.cwd())
    main, target = require_branches(Branches(repository, remote), onto, source)
    within = [os.path.relpath(path or ".", repository.root) for path in paths]
    found = audit(repository, main.commit, target.commit, lambda doing: say(doing, err=True), within)
    lists = () if as_json else _lists(found, main, target, show_all)
    say("\n".join((*lists, *_summary(found, main, target, show_all))), err=as_json)
    if as_json:
        say_json(_document(found, main, target, show_all))


def _lists(found: Audit, main: Tip, target: Tip, show_all: bool) -> Iterator[str]:
    """Yields the lists, from what matters most to what matters least."""
    changes = (*(pick.change for pick in found.affected), *(fix.change for fix in found.missing), *found.left_out)
    width = max((len(change.cause.label) for change in changes if show_all or change not in found.left_out), default=0)
    indent = " " * (width + 18)

    def rows(change: MergedChange, doubt: str = "") -> Iterator[str]:
        landed = datetime.fromtimestamp(int(change.commit.committed.rpartition(" ")[2]), UTC)
        yield printable(f"  {landed:%Y-%m-%d}  {change.cause.label:{width}}  {change.plain_title}")
        if doubt:
            yield printable(indent + doubt)

    if found.affected:
        yield printable(f"On {target.shown}, and reverted or followed up on {main.shown}:")
        for pick in found.affected:
            yield from rows(pick.change, pick.doubt)
            for followup in pick.followups:
                kind, message = followup.kind, printable(followup.warning.message)
                yield f"{indent}{coloured(kind, kind.ljust(9))}  {message}"
        yield ""
    others = [fix for fix in found.ranked if not fix.of]
    stated = [fix for fix in others if not fix.is_guess]
    for heading, fixes in {
        f"Fixes on {main.shown} that {target.shown} lacks, likeliest first:": [fix for fix in stated if not fix.doubt],
        f"Fixes on {main.shown} that {target.shown} may lack:": [fix for fix in stated if fix.doubt],
        "Possible fixes, whose titles do not say so, likeliest first:": [fix for fix in others if fix.is_guess],
    }.items():
        if fixes:
            yield from (printable(heading), *(row for fix in fixes for row in rows(fix.change, fix.doubt)), "")
    for reason, words in _LEFT_OUT.items() if show_all else ():
        if left := [change for change, why in found.left_out.items() if why is reason]:
            yield from (f"Left out, since they change {words}:", *(row for change in left for row in rows(change)), "")


def _summary(found: Audit, main: Tip, target: Tip, show_all: bool) -> Iterator[str]:
    kinds = Counter("guess" if fix.is_guess else fix.kind for fix in found.missing)
    fixes, guesses = kinds["fix"], kinds["guess"]
    yield printable(
        f"Of {main.shown}, {target.shown} at {target.commit[:8]} lacks"
        f" {count(kinds['reverted'], 'revert')}, {count(kinds['follow-up'], 'follow-up')}"
        f" and {fixes} other {'fix' if fixes == 1 else 'fixes'}."
        + (f" {count(guesses, 'more PR')} may fix something." if guesses else "")
    )
    if found.left_out and not show_all:
        yield f"It also lacks {count(len(found.left_out), 'PR')} that --all would list:"
        reasons = Counter(found.left_out.values())
        yield from (f"  {reasons[reason]:4} with {words}" for reason, words in _LEFT_OUT.items() if reasons[reason])
    if not found.complete:
        yield INCOMPLETE
    if found.missing:
        yield printable(f"To see how one would apply: backport plan REF --onto {target.name}")


def _document(found: Audit, main: Tip, target: Tip, show_all: bool) -> dict[str, object]:
    def entry(change: MergedChange) -> dict[str, object]:
        return {"pr": change.pr, "commits": [change.commit.id], "title": change.title}

    picks, missing = [], []
    for pick in found.affected:
        warnings = [{"kind": followup.kind, "message": followup.warning.message} for followup in pick.followups]
        picks.append({**entry(pick.change), "doubt": pick.doubt or None, "as": pick.carrier, "warnings": warnings})
    ranks = {fix.change: rank for rank, fix in enumerate(found.ranked, 1)}
    for fix in found.missing:
        mended = [{"commit": change.commit.id, "pr": change.pr} for change in fix.of]
        judged = {"kind": fix.kind, "of": mended, "rank": ranks[fix.change], "possible": fix.is_guess}
        missing.append({**entry(fix.change), "doubt": fix.doubt or None, **judged})
    heading = {"schema": SCHEMA, "onto": target.name, "base": target.commit, "from": main.name}
    document = {**heading, "complete": found.complete, "picks": picks, "missing": missing}
    document["left_out"] = Counter(reason.value for reason in found.left_out.values())
    if show_all:
        document["others"] = [{**entry(change), "reason": reason.value} for change, reason in found.left_out.items()]
    return document
