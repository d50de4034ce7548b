import tempfile
from contextlib import nullcontext
from pathlib import Path

import click

from backport.cli.ui.output import say
from backport.demo import basic, ml
from backport.demo.sample_repo import SampleRepo
from backport_evidence.errors import RefusedError


@click.command("demo", short_help="Walk through a backport on a sample repository.")
@click.option("--keep", metavar="DIR", type=click.Path(path_type=Path), help="Build the sample here, and leave it.")
@click.option("--ml", "models", is_flag=True, help="Tour the server and model checks. It needs the `ml` extra.")
def command(keep: Path | None, models: bool) -> None:
    """Walk through a conflict, a proven fix, an old failure and a report, offline, on a sample repository."""
    if keep and keep.exists() and not (keep.is_dir() and not any(keep.iterdir())):
        raise RefusedError(f"{keep} is not an empty folder.", hint="Name a new one.")
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="backport-demo-") as folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        sample = SampleRepo(
            Path(folder).absolute(),
            narrate=lambda text: say(click.style(f"\n{text}", fg="magenta", bold=True)),
            show_command=lambda text: say(click.style(f"$ {text}", bold=True)),
        )
        (ml if models else basic).play(sample)
    ending = f"The sample is in {keep}." if keep else "Pass --keep DIR to look around in the sample."
    say(f"\nThe demo went as scripted. {ending}")
