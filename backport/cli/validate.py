"""backport validate"""

import gc
import os
from pathlib import Path

import click
from msgspec.structs import replace

from backport.cli.output import json_option, say, say_json
from backport.cli.progress import show_progress
from backport.cli.run_view import intent_lines, run_lines, verdict_lines
from backport.gathering import latest_evidence
from backport.record import find_current
from backport.repository import Repository
from backport.validation import prepare_validation
from backport_evidence.errors import ExitCode
from backport_evidence.reports.documents import agenda_document, run_document
from backport_evidence.reports.words import printable
from backport_evidence.store import Store
from backport_validators.runner import Options


@click.command("validate", short_help="Run the checks on head, and compare with base.")
@click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="Use this configuration.")
@click.option("--only", metavar="NAME", multiple=True, help="Run only this check. May repeat.")
@click.option("--base", metavar="REF", help="Compare with this commit, backport or not.")
@click.option("--head", metavar="REF", help="With --base: the commit to judge. Default: HEAD.")
@click.option("--jobs", "-j", metavar="N", type=click.IntRange(min=1), default=1, help="Run up to N checks at once.")
@click.option("--fresh", is_flag=True, help="Use no earlier result.")
@click.option("--explain", is_flag=True, help="First say why each check and test file is chosen.")
@click.option("--dry-run", is_flag=True, help="Say that, and run nothing.")
@json_option
def command(
    config: Path | None,
    only: tuple[str, ...],
    base: str | None,
    head: str | None,
    jobs: int,
    fresh: bool,
    explain: bool,
    dry_run: bool,
    as_json: bool,
) -> ExitCode:
    """Run the checks on head, and on base where a verdict needs it.

    Exits 1 if something regressed or failed, and 4 if a check could not be run or decided.
    """
    gc.set_threshold(700)  # A long run that decodes video needs Python's usual collections.
    repository = Repository(Path.cwd())
    with repository.locked():
        options = Options(only, jobs, fresh)
        validation = prepare_validation(repository, base=base, head=head, config=config, options=options)
        if explain or dry_run:
            intents = list(validation.runner.intents())
            say("\n".join(intent_lines(intents)), err=as_json)
            if dry_run and as_json:
                say_json(agenda_document(validation.subject, intents))
            if dry_run:
                return ExitCode.OK
        with show_progress() as progress:
            run = validation.runner.run(validation.subject, validation.warnings, progress)
        # With --only, the evidence holds more checks than this run. And the branch may have moved meanwhile.
        ran = any(not each.carried_from for each in run.results)
        evidence = latest_evidence(repository, find_current(repository) if ran else validation.current)
    if as_json:
        say_json(run_document(replace(evidence, run=run)))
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
