"""Writes a step's log, annotations, summary and outputs for GitHub Actions."""

import json
import os
import secrets
import sys
from collections.abc import Container
from pathlib import Path
from typing import Literal, Self

from backport.cli.ui.output import print_error, say, say_to_runner
from backport_evidence.model.evidence import Evidence
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import prose
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.storage.redaction import hide_secrets
from backport_evidence.text import clip, printable

Level = Literal["error", "warning", "notice"]

_SUMMARY_BYTES = 2**20  # GitHub drops a larger one.
_ANNOTATIONS = 10  # of each level that GitHub shows for a step
# Whoever can write to these files commands the runner.
_COMMAND_FILES = ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE")
_ICONS = {"error": "❌ ", "warning": "⚠️ ", "notice": ""}
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


class Workflow:
    """Collects what a step has to say. While it is open, the runner takes nothing in the log for a command."""

    def __init__(self) -> None:
        self._files = {name: os.environ.pop(name, os.devnull) for name in _COMMAND_FILES}
        self._resume = secrets.token_hex(16)
        self._stderr = sys.stderr
        self._annotations: list[tuple[Level, str]] = []
        self._notes: list[str] = []
        self._shown: list[Evidence] = []

    def __enter__(self) -> Self:
        sys.stderr = sys.stdout  # The runner reads the two apart, so a late line could land after the commands resume.
        say_to_runner(f"::stop-commands::{self._resume}")
        return self

    def __exit__(self, *_: object) -> None:
        say_to_runner("\n".join(["", f"::{self._resume}::", *(line for _, line in self._annotations)]))
        sys.stderr = self._stderr
        share = _SUMMARY_BYTES // (len(self._shown) + 1) // 4 - 2  # A character takes up to four bytes.
        parts = [self.notes, *(render_markdown(evidence, share) for evidence in self._shown)]
        self._append("GITHUB_STEP_SUMMARY", "".join(f"{part[:share]}\n\n" for part in parts if part))

    @property
    def notes(self) -> str:
        """The notices, warnings and errors so far, as Markdown."""
        return "\n\n".join(self._notes)

    def did(self, text: str) -> None:
        say(printable(text))

    def warn(self, text: str) -> None:
        self.did(text)
        self._note(text, "warning")

    def tell(self, text: str, url: str = "") -> None:
        """Adds a notice. `url` is not escaped, so it must be one that GitHub gave."""
        self.did(f"{text} {url}".strip())
        self._note(text, "notice", url)

    def fail(self, message: str, hint: str) -> None:
        print_error(message, hint)
        self._note(hide_secrets(f"{message} {hint}".strip()), "error")

    def show(self, evidence: Evidence, files: Container[str] = ()) -> None:
        """Adds the report to the summary, and annotates each finding, on its file if that is among `files`."""
        self._shown.append(evidence)
        if evidence.run is None:
            return
        for warning in evidence.run.warnings:
            self._annotate("warning", warning)
        for finding in summary.placed_findings(evidence.run):
            if finding.blocks or finding.warning:
                path = finding.id.partition("::")[0]
                cause = f"\nCaused by {summary.cause_of(finding)}." if finding.caused_by else ""
                self._annotate(
                    "error" if finding.blocks and finding.verdict in ("regressed", "failed") else "warning",
                    f"{finding.id}\n{finding.detail}{cause}",
                    title=f"{summary.verdict_of(finding)} in {finding.check}",
                    file=path if path in files else "",
                )

    def output(self, name: str, value: object) -> None:
        """Sets an output as JSON, which is one line whatever it holds."""
        self._append("GITHUB_OUTPUT", f"{name}={json.dumps(value)}\n")

    def _note(self, text: str, level: Level, url: str = "") -> None:
        self._annotate(level, f"{text} {url}".strip())
        self._notes.append(_ICONS[level] + prose(text) + (f" <{url}>" if url else ""))

    def _annotate(self, level: Level, message: str, **properties: str) -> None:
        if sum(earlier == level for earlier, _ in self._annotations) < _ANNOTATIONS:
            listed = ",".join(f"{key}={_escaped(value, _PROPERTY)}" for key, value in properties.items() if value)
            self._annotations.append((level, f"::{level} {listed}::{_escaped(message, _DATA)}"))

    def _append(self, name: str, text: str) -> None:
        with Path(self._files[name]).open("a", encoding="utf-8") as file:
            file.write(text)


def _escaped(text: str, escapes: dict[int, str]) -> str:
    return printable(clip(text, 2000)).translate(escapes)
