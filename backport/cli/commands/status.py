from pathlib import Path

import click

from backport.cli.ui.output import json_option, say, say_json
from backport.cli.ui.run import verdict_lines
from backport.cli.ui.series import next_steps, series_lines
from backport.git.repository import Repository
from backport.record.reader import require_current
from backport.validating.evidence import series_evidence
from backport_evidence.reports.json import status_document
from backport_evidence.text import printable


@click.command("status", short_help="Show the series, its conflicts and its evidence.")
@json_option
def command(as_json: bool) -> None:
    """Show the series, its conflicts, and whether the evidence is current."""
    repository = Repository(Path.cwd())
    current = require_current(repository)
    backport, evidence = current.backport, series_evidence(repository, current)
    if as_json:
        say_json(status_document(backport, evidence))
        return
    heading = printable(f"{backport.branch}, on {backport.onto} at {backport.base[:8]}")
    ending = next_steps(backport) if backport.unfinished else verdict_lines(evidence)
    if backport.published_at_conflict and current.state.batch is None:
        ending = iter(["It was published at a conflict. To take it over, run `backport cherry-pick --continue`."])
    say("\n".join([heading, *series_lines(backport), "", *ending]))
