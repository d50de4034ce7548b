import os
from pathlib import Path

import click

from backport.cli.ui.output import say
from backport.git.repository import Repository
from backport.init.template import write_template


@click.command("init", short_help="Write a starting backport.toml.")
def command() -> None:
    """Write a commented backport.toml from what this checkout holds.

    It takes over the settings of a .backportrc.json or a .cherry_picker.toml, and lists those that it cannot.
    """
    path = write_template(Repository(Path.cwd()))
    say(path.read_text(encoding="utf-8"))
    say(f"Wrote {os.path.relpath(path)}. Commit it, or leave it untracked: both work.")
