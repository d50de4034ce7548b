import json
from collections.abc import Callable
from pathlib import Path

import click

from backport.cli.ui.output import escape_for_runner, escape_json_for_runner, json_option
from backport.git.repository import Repository
from backport.record.reader import find_current
from backport.validating.evidence import checkout_evidence
from backport_evidence.errors import RefusedError
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports.json import run_document
from backport_evidence.reports.junit import render_junit
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.storage.store import Store

_RENDERERS: dict[str, Callable[[Evidence], str]] = {
    "markdown": render_markdown,
    "json": lambda evidence: json.dumps(run_document(evidence), indent=2) + "\n",
    "junit": render_junit,
}


@click.command("report", short_help="Print the latest evidence.")
@click.option("--format", "form", type=click.Choice([*_RENDERERS, "html"]), default="markdown", show_default=True)
@click.option("--output", "-o", metavar="PATH", type=click.Path(path_type=Path), help="Write to a file instead.")
@json_option
def command(form: str, output: Path | None, as_json: bool) -> None:
    """Print the latest evidence. It exits 0 whatever the verdict."""
    repository = Repository(Path.cwd())
    evidence = checkout_evidence(repository, find_current(repository))
    if evidence.run is None and evidence.backport is None:
        raise RefusedError("There is no evidence here yet.", hint="Run `backport validate` first.")
    form = "json" if as_json else form
    if form == "html":
        from backport_evidence.reports.html.page import render_html

        text = render_html(evidence, Store(repository.data))
    else:
        text = _RENDERERS[form](evidence)
    if output is None or str(output) == "-":
        text = escape_json_for_runner(text) if form == "json" else escape_for_runner(text)
        click.echo(text.encode(), nl=False)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise RefusedError(f"{output} cannot be written: {error.strerror}.", hint="Check --output.") from error
