from pathlib import Path

import click

from backport.cli.ui.output import say
from backport.git.repository import Repository
from backport.validating.waivers import waive


@click.command("waive", short_help="Vouch for a pick that no check could run.")
@click.argument("ref")
@click.option("--reason", metavar="TEXT", required=True, help="Why it is sound, such as how you tried it.")
def command(ref: str, reason: str) -> None:
    """Vouch for a pick whose change no check ran, so that it no longer blocks. REF is its PR's number or its commit.

    The report shows your name and the reason. The waiver lapses if the pick changes, and excuses no failure.
    """
    label, note = waive(Repository(Path.cwd()), ref, reason)
    say(f"Waived {label}. `backport publish` posts it, and `backport note --remove {note.id}` takes it back.")
