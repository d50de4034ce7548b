"""backport validate"""

import gc
import os
from pathlib import Path

import click

from backport.cli.output import json_option, say, say_json
from backport.cli.progress import show_progress
from backport.cli.run_view import run_lines, verdict_lines
from backport.gathering import latest_evidence
from backport.record import find_current
from backport.repository import Repository
from backport.validation import validate
from backport_evidence.errors import ExitCode
from backport_evidence.evidence import Evidence
from backport_evidence.reports.documents import run_document
from backport_evidence.reports.words import printable
from backport_evidence.store import Store


@click.command("validate", short_help="Run the checks on head, and compare with base.")
@click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="Use this configuration.")
@click.option("--only", metavar="NAME", multiple=True, help="Run only this check. May repeat.")
@click.option("--base", metavar="REF", help="Compare with this commit, backport or not.")
@click.option("--head", metavar="REF", help="With --base: the commit to judge. Default: HEAD.")
@json_option
def command(config: Path | None, only: tuple[str, ...], base: str | None, head: str | None, as_json: bool) -> ExitCode:
    """Run the checks on head, and on base where a verdict needs it.

    Exits 1 if something regressed or failed, and 4 if a check could not be run or decided.
    """
    gc.set_threshold(700)  # A long run that decodes video needs Python's usual collections.
    repository = Repository(Path.cwd())
    with repository.locked():
        with show_progress() as progress:
            run = validate(repository, base=base, head=head, config=config, only=only, progress=progress)
        # With --only, the evidence holds more checks than this run.
        evidence = latest_evidence(repository, find_current(repository))
    if as_json:
        say_json(run_document(Evidence(evidence.backport, run, evidence.stale, evidence.notes)))
    else:
        logs = printable(os.path.relpath(Store(repository.data).run_folder(run.id)))
        say(
            "\n".join(
                [
                    "",
                    *run_lines(run),
                    *verdict_lines(evidence),
                    f"Logs are in {logs}; `backport report` prints the evidence.",
                ]
            ).replace("\n\n\n", "\n\n")
        )
    return run.verdict.exit_code
