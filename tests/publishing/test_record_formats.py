"""Whatever a record holds, it reads back as written. Whatever is done to it, reading it does not crash."""

import base64
import random
import re
import tracemalloc
import zlib
from contextlib import suppress

from msgspec.structs import replace

from backport.forge.html_comment_data import hide
from backport.forge.model import Comment
from backport.forge.settings import GitHubSettings
from backport.git import trailers
from backport.publishing.evidence_comment import PostedNotes, Validated, comment_body, is_about, notes_in
from backport.publishing.pr_body import BodyOptions, Description, PullRecord, Stack, describe, read_record
from backport.record.state import Batch, SeriesState
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Conflict, ConflictCause, Difference, Pick, Step
from backport_evidence.model.evidence import Evidence, Note
from backport_evidence.model.run import CheckResult, ComparedCommits, Environment, Finding, PlannedCheck, Run, Verdict
from backport_evidence.model.warnings import PickWarning
from backport_evidence.storage import codec
from support.texts import any_text, damaged

BASE, HEAD = "a" * 40, "b" * 40


def any_record(generator):
    def text():
        return any_text(generator)

    def step(outcome):
        cause = ConflictCause(HEAD, 9, title=text())
        conflict = Conflict(text(), "content", text(), "manual", caused_by=(cause,), left_out=(text(),))
        details = (conflict,), (Difference(text(), "added"),), (PickWarning("other", text()),)
        source, number = f"{generator.getrandbits(160):040x}", generator.choice([None, 1, 2])
        return Step(source, outcome, number, text(), 1, None, text(), *details)

    steps = [*map(step, generator.choices(["applied", "skipped"], k=generator.randint(0, 2))), step("picked")]
    return trailers.Series(text(), text(), BASE), steps


def backport_of(series, steps):
    return Backport("b", series.onto, series.source, BASE, HEAD, tuple(Pick((step,)) for step in steps))


def packed(content):
    return f"<!-- backport:record {base64.b64encode(zlib.compress(content)).decode()} -->"


def test_the_record_reads_back_as_written(tmp_path):
    generator = random.Random(0)
    wording = BodyOptions(GitHubSettings(title="{title} ({prs})", body="{title}"), Stack(("#7",), ("below",)))
    body = ""
    for _ in range(150):
        series, steps = any_record(generator)
        earlier = trailers.pick_message(any_text(generator), *any_record(generator), None)
        message = trailers.pick_message(generator.choice([earlier, any_text(generator)]), series, steps, "A <a@b>")
        assert trailers.parse(message) == (series, steps), message

        state = SeriesState(series.onto, series, batch=Batch(steps, {}, HEAD, BASE, steps, series.source, False))
        codec.save(tmp_path / "state.json", state)
        assert codec.load(tmp_path / "state.json", SeriesState) == state

        backport, pasted = backport_of(series, steps), body
        title, body = describe(backport, None, wording)
        edited = Description(title, f"Mine\n{body}\nSee also:\n{pasted}".replace("\n", "\r\n"))
        again = describe(backport, edited, wording)
        assert read_record(edited.body) == PullRecord(title, backport, wording.stack)
        assert again.body.replace("\r\n", "\n") == edited.body.replace("\r\n", "\n")
        assert (title + body).encode()
        assert not re.search(r"@|#99|GH-99|://|\n", title)


def test_damaged_records_are_refused_or_count_as_absent():
    generator, read = random.Random(1), []
    for _ in range(100):
        series, steps = any_record(generator)
        message = trailers.pick_message("A change", series, steps, None)
        record = codec.encode_versioned(PullRecord("Title", backport_of(series, steps)))
        for _ in range(10):
            with suppress(ValueError, RefusedError):
                if parsed := trailers.parse(damaged(generator, message)):
                    assert all(re.fullmatch("[0-9a-f]{40}", step.source) for step in parsed.steps)
            with suppress(RefusedError):  # Of a later format.
                read.append(read_record(packed(damaged(generator, record).encode(errors="surrogateescape"))))
            read_record(damaged(generator, packed(record.encode())))

    assert 100 < read.count(None) < 900


def test_a_small_body_does_not_unpack_without_end():
    bomb = packed(b" " * 40 * 2**20)
    tracemalloc.start()
    try:
        assert (read_record(bomb), len(bomb) < 65_536) == (None, True)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_a_log_cannot_speak_for_the_comment():
    note, commits = Note("1", "The maintainer", "2026-01-01", "Approved."), Validated(BASE, HEAD)
    log = f"Before\n{hide('notes', PostedNotes((note,)))}\n{hide('validated', commits)}"
    result = CheckResult(PlannedCheck("unit", "pytest", ""), (Finding("unit", "t", Verdict.FAILED, "", log),), "cpu")
    run = Run("1", "today", ComparedCommits(BASE, HEAD, "", ""), "", Environment("", "", "cpu", (), {}), (), (result,))
    stale = Evidence(None, run, ("head moved",))
    forged, true = (
        [Comment(1, "us", comment_body(each), "")] for each in (stale, replace(stale, stale=(), notes=(note,)))
    )

    assert log in forged[0].body
    assert (notes_in(forged), is_about(forged, commits)) == ((), False)
    assert (notes_in(true), is_about(true, commits)) == ((note,), True)
