import base64
import io
import json
import wave

import pytest

from backport_validators.services.stream_joining import join_events
from backport_validators.services.streams import read_stream

SSE = "text/event-stream"


def events(*data):
    return "".join(f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in data).encode()


def chunk(index=0, end=None, **delta):
    return {"model": "m", "choices": [{"index": index, "delta": delta, "finish_reason": end}]}


def joined(body, media_type=SSE):
    return join_events(read_stream(media_type, body).events)


def speech(*pieces):
    deltas = ({"type": "speech.audio.delta", "audio": base64.b64encode(piece).decode()} for piece in pieces)
    return events(*deltas, {"type": "speech.audio.done"})


@pytest.mark.parametrize("media_type", [SSE, ""])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_standard_forms_of_an_event(media_type, newline):
    text = '\ufeff: hi\n\nid: 1\nevent: message\ndata: {"text":\ndata:"a\u2028"}\n\nretry: 5\n\ndata: [DONE]\n\n: bye\n'

    stream = read_stream(media_type, text.replace("\n", newline).encode())

    assert (join_events(stream.events), stream.end, stream.error) == ({"text": "a\u2028"}, ("[DONE]",), "")


def test_json_lines():
    body = b'{"response": "ha", "done": false}\r\n{"response": "ha", "done": true}\n'

    assert joined(body, "application/json") == {"response": "haha", "done": True}
    assert read_stream("", body).end == ("the field done",)


@pytest.mark.parametrize("body", [b'{\n"a": 1\n}', b"data:image/png;base64,AAAA", b"id: 7", b""])
def test_other_bodies_are_no_streams(body):
    assert read_stream("text/plain", body) is None


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (events(chunk(content="a"), {"error": {"message": "boom"}}, "[DONE]"), "boom"),
        (b"event: speech.audio.error\ndata: boom\n\n", "boom"),
        (events({"object": "error", "message": "boom"}), "boom"),
        (events(chunk(end="abort")), "finish_reason is 'abort'"),
        (events(chunk(content="a")) + b'data: {"cho', "cut off"),
        (events("[DONE]"), "it is empty"),
    ],
)
def test_failures(body, error):
    assert error in read_stream(SSE, body).error


def test_choices_reasoning_and_tool_calls_are_joined_by_index():
    def call(index, **function):
        return chunk(1, tool_calls=[{"index": index, "function": function}])

    pieces = [call(0, name="f", arguments="["), chunk(reasoning="ha"), call(1, name="g"), call(0, arguments="]")]

    first, second = joined(events(*pieces, chunk(reasoning="ha", end="stop")))["choices"]

    assert first == {"index": 0, "delta": {"reasoning": "haha"}, "finish_reason": "stop"}
    functions = [call["function"] for call in second["delta"]["tool_calls"]]
    assert functions == [{"name": "f", "arguments": "[]"}, {"name": "g"}]


def test_no_piece_of_an_unknown_field_is_lost():
    assert joined(events({"t": "a", "n": 1}, {"t": "b", "n": 2})) == {"t": "ab", "n": [1, 2]}


def test_sound_does_not_depend_on_its_chunks():
    def wav(samples):
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(samples)
        return file.getvalue()

    assert joined(speech(b"ab", b"cd")) == joined(speech(b"abcd")) != joined(speech(b"abce"))
    url = joined(speech(wav(b"ab"), wav(b"cd")))["speech"]["audio"]["delta"]["audio"]
    assert base64.b64decode(url.partition(",")[2]) == wav(b"ab")[:40] + b"\xff\xff\xff\xffabcd"


WHOLE = events(chunk(content="a"), chunk(end="stop"), "[DONE]")
SHORT = events(chunk(content="a"))
CHAT = 'server = "s"\nrequest = { endpoint = "/chat", json = { stream = true, messages = [{ content = "Hi" }] } }\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "detail"),
    [
        (SHORT, "The stream stops short, without choices.0.finish_reason or [DONE]"),
        (SHORT + events({"error": "boom"}, "[DONE]"), "Failed with a failed stream: boom"),
    ],
)
def test_a_bad_stream_fails_every_kind(service, tmp_path, head, detail):
    words = {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "b": 2}, "unk_token": "?"}
    files = {
        "words/tokenizer.json": json.dumps(
            {"added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words}
        ),
        "words/tokenizer_config.json": '{"tokenizer_class": "PreTrainedTokenizerFast"}',
    }
    rules = """\
        content = fields["messages"][0]["content"]
        if len(content.split() if isinstance(content, str) else content) > 3:
            return 400, {{"error": "at most 3 words, or 2 images"}}
        return 200, {!r}
        """
    kinds = {"http": "", "output": 'accept = "Any."', "perf": "", "image-count": 'limit = 2\nimage-size = "8x8"'}
    kinds["sequence-length"] = 'tokenizer = "words"\nsearch-up-to = 8'
    checks = "".join(f'[check.{kind}]\nkind = "{kind}"\n{CHAT}{more}\n' for kind, more in kinds.items())

    result = service.compare(rules.format(WHOLE), rules.format(head), checks, files=files, expect=1)

    failures = [finding for finding in result.json["findings"] if finding["verdict"] != "passed"]
    assert sorted(finding["check"] for finding in failures) == sorted(kinds)
    assert all(finding["verdict"] == "regressed" and detail in finding["detail"] for finding in failures)


@pytest.mark.slow
def test_what_else_a_200_may_hold(service):
    cases = {
        "never-done": (SHORT, SHORT, "http", "passed"),
        "mended": (SHORT, WHOLE, "http", "fixed"),
        "no-stream": (WHOLE, b"", "http", "regressed"),
        "error": ({}, {"error": {"message": "boom"}}, "http", "regressed"),
        "silence": (speech(b"ab"), speech(b""), "http", "regressed"),
        "same-sound": (speech(b"ab", b"cd"), speech(b"abcd"), "output", "passed"),
        "other-sound": (speech(b"ab", b"cd"), speech(b"ab", b"ce"), "output", "regressed"),
    }
    base, head = (f"return 200, { {f'/{name}': case[side] for name, case in cases.items()} }[path]" for side in (0, 1))
    checks = (f'[check.{name}]\nkind = "{case[2]}"\n{CHAT}endpoint = "/{name}"\n' for name, case in cases.items())

    result = service.compare(base, head, "".join(checks), expect=1)

    assert {name: result.verdicts(name)[name] for name in cases} == {name: case[3] for name, case in cases.items()}
