import os
from pathlib import Path

import click
from msgspec.structs import replace

from backport.cli.options import option_group
from backport.cli.ui.output import json_option, say, say_json
from backport.cli.ui.progress import show_progress
from backport.cli.ui.run import decision_lines, run_lines, verdict_lines
from backport.git.repository import Repository
from backport.record.reader import CurrentBackport, find_current
from backport.validating.evidence import latest_evidence
from backport.validating.prepare import describe_validation
from backport.validating.trace_files import read_traces, write_traces
from backport_evidence.errors import ExitCode, RefusedError
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import Run
from backport_evidence.model.shards import Shard
from backport_evidence.reports.json import agenda_document, run_document
from backport_evidence.storage.store import Store
from backport_evidence.text import printable
from backport_validators.engine.runner import RunOptions
from backport_validators.selection.tracing.narrowing import TraceOptions
from backport_validators.system.durations import seconds
from backport_validators.workspace.budget import Budget

commit_options = option_group(
    click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="Use this configuration."),
    click.option("--in-force", is_flag=True, hidden=True),  # The Action's --config is the merged one, and no trial.
    click.option("--base", metavar="REF", help="Compare with this commit, backport or not."),
    click.option("--head", metavar="REF", help="With --base: the commit to judge. Default: HEAD."),
    click.option(
        "--serve", metavar="COMMAND", multiple=True, help="Check the server that this starts on {port}. May repeat."
    ),
)


@click.command("validate", short_help="Run the checks on head, and compare with base.")
@commit_options
@click.option("--only", metavar="NAME", multiple=True, help="Run only this check. May repeat.")
@click.option("--jobs", "-j", metavar="N", type=click.IntRange(min=1), default=1, help="Run up to N checks at once.")
@click.option("--fresh", is_flag=True, help="Use no earlier result.")
@click.option("--budget", metavar="TIME", help="Run the likeliest tests first, and stop within this time, such as 10m.")
@click.option("--cold", is_flag=True, help="Start pytest anew each time, and never fork it.")
@click.option("--install", is_flag=True, help="Give each side the dependencies that the series changes.")
@click.option("--explain", is_flag=True, help="First say why each check and test file is chosen.")
@click.option("--dry-run", is_flag=True, help="Say why each check and test file is chosen, and run nothing.")
@click.option("--shard", metavar="I/N", type=Shard.parse, default="1/1", help="Run this share of the checks and tests.")
@click.option("--export", metavar="FILE", type=click.Path(path_type=Path), help="Write a bundle for `backport merge`.")
@click.option("--trace", metavar="FILE", type=Path, multiple=True, help="Use another machine's trace. May repeat.")
@click.option("--export-trace", metavar="FILE", type=Path, help="Trace every test, and write the trace for --trace.")
@click.option("--ray", metavar="ADDRESS", help="Run the checks on this Ray cluster.")
@json_option
def command(
    config: Path | None,
    in_force: bool,
    base: str | None,
    head: str | None,
    serve: tuple[str, ...],
    only: tuple[str, ...],
    jobs: int,
    fresh: bool,
    budget: str | None,
    cold: bool,
    install: bool,
    explain: bool,
    dry_run: bool,
    shard: Shard,
    export: Path | None,
    trace: tuple[Path, ...],
    export_trace: Path | None,
    ray: str | None,
    as_json: bool,
) -> ExitCode:
    """Run the checks on head, and on base where a verdict needs it.

    Exits 1 if something regressed or failed, and 4 if a check could not be run or decided.
    """
    if ray and (jobs > 1 or shard.total > 1 or export or explain or dry_run):
        raise click.UsageError(
            "--ray shares the work out itself: leave out --jobs, --shard, --export, --explain and --dry-run."
        )
    if ray and (trace or export_trace):
        raise click.UsageError("--ray carries no traces: leave out --trace and --export-trace.")
    _require_writable(export, "--export")
    _require_writable(export_trace, "--export-trace")
    tracing = TraceOptions(tuple(map(read_traces, trace)), of_all=bool(export_trace))
    if ray and (budget or cold):
        raise click.UsageError("--ray takes neither --budget nor --cold. A check can set `timeout` and `cold` itself.")
    time_allowed = _start_budget(budget)
    repository = Repository(Path.cwd())
    with repository.locked():
        validation = describe_validation(
            repository, base=base, head=head, config=config, in_force=in_force, serve=serve
        )
        if ray:
            with show_progress() as progress:
                run = validation.run_on_ray(ray, only, progress, install=install)
            return show_run(repository, run, find_current(repository), as_json)
        runner = validation.runner(
            RunOptions(only, jobs, fresh, shard, install=install, cold=cold, budget=time_allowed, tracing=tracing)
        )
        if explain or dry_run:
            decisions = list(runner.intents())
            say("\n".join(decision_lines(decisions)), err=as_json)
            if dry_run and as_json:
                say_json(agenda_document(validation.subject, decisions))
            if dry_run:
                return ExitCode.OK
        if export:
            export.unlink(missing_ok=True)  # If this run is cut short, an older bundle must not stand for it.
        with show_progress() as progress:
            run = runner.run(validation.subject, validation.warnings, progress)
        if export:
            with export.open("wb") as file:
                runner.export(run, file)
        ran = any(not result.carried_from for result in run.results)  # The branch may have moved meanwhile.
        code = show_run(repository, run, find_current(repository) if ran else validation.current, as_json)
        if export:
            say(printable(f"Wrote {export}. Next: backport merge BUNDLE..."), err=as_json)
        if export_trace:
            say(printable(write_traces(export_trace, runner.traces())), err=as_json)
        return code


def _require_writable(file: Path | None, option: str) -> None:
    if file and (file.is_dir() or not os.access(file.absolute().parent, os.W_OK)):
        raise RefusedError(f"{file} cannot be written.", hint=f"Give {option} a file in a folder that exists.")


def _start_budget(text: str | None) -> Budget:
    try:
        return Budget() if text is None else Budget.from_now(seconds(text.strip().lower(), "--budget"))
    except ValueError as error:
        raise click.UsageError(f"{error}.") from None


def show_run(repository: Repository, run: Run, current: CurrentBackport | None, as_json: bool) -> ExitCode:
    evidence = latest_evidence(repository, current)  # With --only, it holds more checks than this run.
    if not run.is_partial:
        run = Store(repository.data).latest_on(run.subject) or run  # judged as a whole, as the evidence is
    if as_json:
        say_json(run_document(replace(evidence, run=run)))
    else:
        logs = printable(os.path.relpath(Store(repository.data).run_folder(run.id)))
        ending = f"Logs are in {logs}; `backport report` prints the evidence."
        verdict = list(verdict_lines(evidence))
        if run.is_partial:  # The exit code is this run's own, so its line comes first.
            verdict[0] = f"The evidence as a whole is: {verdict[0]}"
            verdict[:0] = verdict_lines(Evidence(None, run))
        lines = ["", *run_lines(run, evidence.notes), *verdict, ending]
        say("\n".join(lines).replace("\n\n\n", "\n\n"))
    return run.verdict.exit_code
