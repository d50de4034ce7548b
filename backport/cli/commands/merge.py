from pathlib import Path

import click

from backport.cli.commands.validate import commit_options, show_run
from backport.cli.ui.output import json_option
from backport.git.repository import Repository
from backport.validating.prepare import describe_validation
from backport_evidence.errors import ExitCode
from backport_evidence.storage.bundle import Bundle
from backport_evidence.storage.store import Store


@click.command("merge", short_help="Join the results of shards and of other machines.")
@click.argument("files", metavar="BUNDLE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@commit_options
@json_option
def command(
    files: tuple[Path, ...],
    config: Path | None,
    in_force: bool,
    base: str | None,
    head: str | None,
    serve: tuple[str, ...],
    as_json: bool,
) -> ExitCode:
    """Join the bundles that `validate --export` wrote into one run. It runs none of the project's code.

    It exits as `validate` does. A missing shard, platform or check is not-run.
    """
    repository = Repository(Path.cwd())
    bundles = [Bundle(str(file), file) for file in dict.fromkeys(files)]
    with repository.locked():
        usual_base = bundles[0].record.run.subject.base
        validation = describe_validation(
            repository, base=base, head=head, config=config, in_force=in_force, usual_base=usual_base, serve=serve
        )
        run = validation.merge(bundles)
        whole = Store(repository.data).latest(lambda subject: subject == run.subject) or run
        return show_run(repository, whole, validation.current, as_json)
