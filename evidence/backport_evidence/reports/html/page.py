"""Puts the sections of the HTML report in order, and fills the templates.

To add a section, write `templates/NAME.html` and list it in `_sections`. The template gets its `content`, and all that
`render_html` passes. The page loads nothing, and only its own style and script may run.
"""

import base64
import hashlib
import re
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from backport_evidence.model.evidence import Evidence
from backport_evidence.reports import range_diff, summary, timing_summary
from backport_evidence.reports.html import changes, load_plot, plots, results
from backport_evidence.reports.html.gallery import gallery
from backport_evidence.reports.markdown import external_results
from backport_evidence.storage.store import Store
from backport_evidence.text import clip, count, printable
from backport_evidence.verdicts.diff_coverage import run_coverage
from backport_evidence.verdicts.proofs import proofs

_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
_TONES = {
    **dict.fromkeys(("passed", "fixed", "clean", "applied", "same"), "good"),
    **dict.fromkeys(("regressed", "failed", "conflict"), "bad"),
    **dict.fromkeys(("preexisting", "skipped"), "plain"),
    **dict.fromkeys(("resolved", "adapted", "added"), "changed"),
}


class _Section(NamedTuple):
    name: str  # of its template, its anchor and its link
    heading: str
    content: object  # The section is left out if this is empty.
    can_be_stale: bool = False


def _sections(evidence: Evidence, table: results.Results | None, store: Store) -> list[_Section]:
    backport, run = evidence.backport, evidence.run
    return [
        _Section("series", "Series", backport),
        _Section("conflicts", "Conflicts", backport and any(pick.conflicts for pick in backport.picks)),
        _Section("differences", "Differences", backport and list(changes.other_files(backport))),
        _Section("coverage", "Diff coverage", run and run_coverage(run, evidence.notes), can_be_stale=True),
        _Section("proof", "Proof", run and proofs(run), can_be_stale=True),
        _Section("checks", "Checks", table, can_be_stale=True),
        _Section("tests", "Tests", table, can_be_stale=True),
        _Section("performance", "Performance", table and table.timed, can_be_stale=True),
        _Section("pictures", "Pictures", run and gallery(run, store), can_be_stale=True),
        _Section("imported", "Imported results", evidence.imported),
        _Section("notes", "Notes", [note for note in evidence.notes if not note.withdrawn]),
        _Section("environment", "Commands and environment", run),
    ]


def render_html(evidence: Evidence, store: Store) -> str:
    table = results.Results(evidence.run) if evidence.run else None
    return _page_template().render(
        evidence=evidence,
        run=evidence.run,
        backport=evidence.backport,
        table=table,
        sections=[section for section in _sections(evidence, table, store) if section.content],
    )


def _page_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["tone"] = lambda state: _TONES.get(state, "warn")
    environment.filters["policy_hash"] = _policy_hash
    environment.tests["web_address"] = _WEB_ADDRESS.fullmatch
    for module in changes, external_results, load_plot, plots, range_diff, results, summary, timing_summary:
        environment.globals[module.__name__.rpartition(".")[2]] = module
    for name, file in ("style", "page.css"), ("script", "filter.js"):
        environment.globals[name] = Markup(files(__package__).joinpath("templates", file).read_text(encoding="utf-8"))
    environment.globals.update(clip=clip, count=count)
    return environment.get_template("page.html")


def _printable(value: object) -> object:
    """Spells out what escaping leaves: the characters that reorder text, and those that UTF-8 cannot encode."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _policy_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
