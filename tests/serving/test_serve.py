"""`validate --serve`, and the `serving` kind behind it."""

import json
from pathlib import Path

import pytest

from support.repo import RELEASE

pytestmark = pytest.mark.slow

SERVER = (Path(__file__).parents[1] / "support/chat_server.py").read_text()
SERVE = ("--serve", "python server.py {port}")
HARMLESS = ("    temperature = sent", "    sent = dict(sent)\n    temperature = sent")
LONG_EXAMPLE = json.dumps({"model": "other", "messages": [{"role": "user", "content": "a " * 250}]})
QUICK = '[server.s]\nrun = "python server.py {port}"\n[check.serving]\nkind = "serving"\nserver = "s"\n'


def edited(*edits):
    text = SERVER
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return {"server.py": text}


@pytest.fixture
def serve(repo, service, monkeypatch):
    monkeypatch.setenv("PIDS", str(service.pids))

    def compare(*edits, expect, both=(), files=None, config=""):
        repo.commit("Base", edited(*both) | (files or {}))
        repo.commit("Head (#2)", edited(*both, *edits))
        if config:
            repo.write({"backport.toml": config})
        result = repo.validate("--base", "HEAD^", *(() if config else SERVE), expect=expect)
        assert service.survivors == []
        return result.findings("serving")

    return compare


def notable(findings):
    blocking = ("regressed", "failed", "inconclusive", "not-run")
    return {name: each["detail"] for name, each in findings.items() if each["verdict"] in blocking or each["warning"]}


def test_a_sound_change_passes_with_one_start_a_side(serve, service):
    findings = serve(HARMLESS, both=[("monotonic() + 0", "monotonic() + 1")], expect=0)

    assert notable(findings) == {}
    assert service.starts == 2
    passed = {name for name, each in findings.items() if each["verdict"] == "passed"}
    assert passed >= {"chat", "chat: streamed", "chat: sampled", "embeddings", "OpenAPI description", "list of models"}
    assert findings["chat: prompt limit"]["detail"].startswith("Base takes at most 300 words, and head at most 300")
    assert "Left untried" in findings["videos"]["detail"]
    assert "chat: tool" not in findings  # Its description has no `tools`.


def test_faults_that_do_not_hide_each_other_are_all_named(serve):
    findings = serve(
        ('"temperature", 0.7', '"temperature", 0.9'),
        ("LIMIT = 300", "LIMIT = 200"),
        ('b"data: [DONE]\\n\\n"', 'b""'),
        ('"stop", "user"]', '"stop"]'),
        (', "/version": {"get": {}}', ""),
        ("[0.25,", "[0.26,"),
        ('[{"id": "tiny"', '[{"id": "small"'),
        ('str([sent["messages"],', 'str([sent["messages"][-1:],'),
        ('400, {"error": {"message": "Bad', '500, {"error": {"message": "Bad'),
        files={"README.md": f"    curl localhost:8000/v1/chat/completions --json '{LONG_EXAMPLE}'\n"},
        expect=1,
    )

    found = notable(findings)
    assert found.keys() == {
        *("chat: sampled", "chat: prompt limit", "chat: streamed", "chat: conversation", "chat: bad request"),
        "chat: image cap",
        *("OpenAPI description", "embeddings", "embeddings: batch", "embeddings: bad request", "list of models"),
        "example README.md:1",
    }
    assert "at most 300 words, and head at most 200" in found["chat: prompt limit"]
    assert "GET /version is gone." in found["OpenAPI description"]
    assert "`user` of POST /v1/chat/completions is gone." in found["OpenAPI description"]


@pytest.mark.parametrize(
    ("edit", "name", "words"),
    [
        (('{"total_tokens": len(words)}', "{}"), "chat", "`usage.total_tokens` is gone"),
        (("> LIMIT:", "> 10**9:"), "chat: prompt limit", "and head at least 32768 words"),
        (('400, {"error": {"message": f"The', '500, {"error": {"message": f"The'), "chat: prompt limit", "500"),
        (('"/v1/embeddings": {"post": {}}, ', ""), "embeddings", "404"),
        (('"messages" not in sent', '"seed" in sent or "messages" not in sent'), "chat", "400"),
    ],
)
def test_a_fault(serve, edit, name, words):
    finding = serve(edit, expect=1)[name]

    assert finding["verdict"] == "regressed"
    assert words in finding["detail"]


def test_what_is_meant_or_cannot_be_compared_does_not_block(serve):
    accept = 'accept = { "usage.total_tokens" = "Dropped.", "embeddings*" = "New weights." }\nlimits = false\n'
    edits = ('{"total_tokens": len(words)}', "{}"), ("[0.25,", "[0.26,")

    findings = serve(
        *edits, both=[('sent.get("seed", random.random())', "random.random()")], config=QUICK + accept, expect=0
    )

    assert "Accepted: Dropped." in findings["chat"]["detail"]
    assert "Accepted: New weights." in findings["embeddings: batch"]["detail"]
    assert findings["chat: sampled"]["verdict"] == "skipped"


def test_lines_that_ran_only_in_a_refused_request_are_not_covered(repo, serve):
    serve(('"Not Found"', '"No such route"'), config=QUICK + "limits = false\n", expect=4)

    assert "No check ran this change" in repo.backport("report").out


def test_a_prs_example_that_another_pr_breaks(repo, service, monkeypatch):
    monkeypatch.setenv("PIDS", str(service.pids))
    repo.commit("Base", edited())
    repo.git("branch", "--force", RELEASE)
    repo.commit(
        f"Copy (#1)\n\ncurl http://localhost:8000/v1/chat/completions --json '{LONG_EXAMPLE}'", edited(HARMLESS)
    )
    repo.commit("Lower the limit (#2)", edited(HARMLESS, ("LIMIT = 300", "LIMIT = 200")))
    repo.pick(1, 2)

    finding = repo.validate(*SERVE, expect=1).findings("serving")["example #1: POST /v1/chat/completions"]

    assert (finding["verdict"], [cause["pr"] for cause in finding["caused_by"]]) == ("regressed", [2])


@pytest.mark.parametrize(
    ("edit", "advice"),
    [
        (('if self.path not in DESCRIPTION["paths"]:', "if True:"), "none of the 8 known routes"),
        (("self.send_response(status)", "self.send_response(401)"), "asks for a key"),
        (("LIMIT = 300", "raise SystemExit('No weights')"), "before it was ready: No weights"),
    ],
)
def test_a_server_that_cannot_be_used(serve, edit, advice):
    assert advice in " ".join(notable(serve(HARMLESS, both=[edit], expect=4)).values())


def test_mistakes_in_the_settings(repo):
    repo.commit("Head", {"limits.py": "RETRIES = 2\n"})

    assert "{port}" in repo.backport("validate", "--base", "HEAD^", "--serve", "vllm serve M", expect=2).err
    repo.write({"backport.toml": QUICK + "routes = ['image']\n"})
    assert "no route 'image'" in repo.backport("validate", "--base", "HEAD^", expect=2).err


def test_speech_and_transcription(service):
    answer = """
        if path == "/v1/audio/transcriptions" and "file" in fields:
            return 200, {{"text": "{word} " + str(fields["file"])}}
        if path != "/v1/audio/speech" or "input" not in fields or "voice" not in fields:
            return (400 if "audio" in path else 404), {{"detail": "No."}}
        import wave
        file = io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(range({step}, 200 + {step})) * 20)
        return 200, file.getvalue()
    """
    check = '[check.api]\nkind = "serving"\nserver = "s"\nroutes = ["speech", "transcription"]\nlimits = false\n'

    result = service.compare(answer.format(word="a", step=0), answer.format(word="the", step=9), check, expect=1)

    findings = result.findings("api")
    assert {findings[name]["verdict"] for name in ("speech with a voice", "transcription")} == {"regressed"}
    assert '"a [32044]" became "the [32044]"' in findings["transcription"]["detail"]
    assert findings["transcription: bad request"]["verdict"] == "passed"
