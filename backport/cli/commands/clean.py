import os
from pathlib import Path

import click

from backport.cli.ui.output import json_option, say, say_json
from backport.git.repository import Repository
from backport.validating.cleanup import Leftover, find_leftovers
from backport_evidence.reports.json import SCHEMA
from backport_evidence.text import printable


@click.command("clean", short_help="Remove leftover worktrees, servers, old runs and caches.")
@click.option("--dry-run", is_flag=True, help="Say what would be removed.")
@json_option
def command(dry_run: bool, as_json: bool) -> None:
    """Remove what killed runs left, idle worktrees of picks, runs that no evidence needs, and caches.

    Branches, unfinished series, notes, attached results and each branch's evidence stay.
    """
    repository = Repository(Path.cwd())
    with repository.locked():
        found = find_leftovers(repository)
        for item in found:
            if item.remove and not dry_run:
                item.remove()
            if not as_json:
                say(printable(_line(item, dry_run)))
    removed = [item for item in found if item.remove]
    if as_json:
        gone = [{"kind": item.kind, "name": item.name, "bytes": item.size} for item in removed]
        kept = [{"kind": item.kind, "name": item.name, "reason": item.reason} for item in found if item.reason]
        say_json({"schema": SCHEMA, "dry_run": dry_run, "removed": gone, "kept": kept})
    elif removed:
        say(f"That {'would free' if dry_run else 'freed'} {sum(item.size for item in removed) / 1e6:,.1f} MB.")
    else:
        say("There is nothing to remove.")


def _line(leftover: Leftover, dry_run: bool) -> str:
    if leftover.kind == "process":
        return f"{'Would end' if dry_run else 'Ending'} process {leftover.name}"
    what = f"{leftover.kind} {min(leftover.name, os.path.relpath(leftover.name), key=len)}"
    if leftover.reason:
        return f"Kept {what}: {leftover.reason}."
    return f"{'Would remove' if dry_run else 'Removed'} {what}"
