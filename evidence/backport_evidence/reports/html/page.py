"""Fills the templates. The page loads nothing, and only its own style and script may run."""

import base64
import hashlib
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from backport_evidence.model.evidence import Evidence
from backport_evidence.reports import range_diff, summary, timing_summary
from backport_evidence.reports.html import changes, plots, results
from backport_evidence.reports.html.gallery import gallery
from backport_evidence.reports.markdown import external_results
from backport_evidence.storage.store import Store
from backport_evidence.text import clip, count, printable
from backport_evidence.verdicts.proofs import proofs
from backport_evidence.verdicts.timing import ERROR

_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
_TONES = {
    **dict.fromkeys(("Passed", "passed", "fixed", "clean", "applied", "same"), "good"),
    **dict.fromkeys(("Do not merge", "regressed", "failed", "conflict"), "bad"),
    **dict.fromkeys(("preexisting", "skipped"), "plain"),
    **dict.fromkeys(("resolved", "adapted", "added"), "changed"),
}


def render_html(evidence: Evidence, store: Store) -> str:
    style, script = (
        files(__package__).joinpath("templates", name).read_text(encoding="utf-8") for name in ("page.css", "filter.js")
    )
    policy = (
        f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    run = evidence.run
    return (
        _environment()
        .get_template("page.html")
        .render(
            evidence=evidence,
            run=run,
            backport=evidence.backport,
            table=results.Results(run) if run else None,
            proofs=proofs(run) if run else [],
            gallery=gallery(run, store) if run else [],
            policy=policy,
            style=Markup(style),
            script=Markup(script),
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["tone"] = lambda state: _TONES.get(state, "warn")
    environment.tests["web_address"] = _WEB_ADDRESS.fullmatch
    environment.globals.update(
        changes=changes,
        clip=clip,
        count=count,
        range_diff=range_diff,
        external_results=external_results,
        plots=plots,
        results=results,
        timing_summary=timing_summary,
        summary=summary,
        confidence=timing_summary.percentage(1 - ERROR),
    )
    return environment


def _printable(value: object) -> object:
    """Escaping leaves the characters that reorder text, and those that UTF-8 cannot encode."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
