import time
from uuid import uuid4

import pytest

from backport_evidence.verdicts.replies.json_differences import Kind, compare_json

NOW = int(time.time())


def kinds(bases, head):
    found = compare_json([{"same": 1, **base} for base in bases], {"same": 1, **head})
    return {each.path: each.kind for each in found}


@pytest.mark.parametrize(
    ("key", "bases", "head", "kind"),
    [
        ("id", ["r1", "r2"], "r0", Kind.IGNORED),
        ("id", ["r1", "r2"], None, Kind.CHANGED),
        ("id", ["r1", "r2"], "", Kind.CHANGED),
        ("id", ["my-model"] * 2, "other", Kind.CHANGED),
        ("boot", [str(uuid4())] * 2, str(uuid4()), Kind.IGNORED),
        ("digest", ["ab12" * 16] * 2, "cd34" * 16, Kind.CHANGED),
        ("created", [NOW] * 2, NOW - 9, Kind.IGNORED),
        ("created", [NOW] * 2, NOW * 1000, Kind.CHANGED),
        ("created", [NOW] * 2, str(NOW), Kind.CHANGED),
        ("created", [1600000000] * 2, 1600000001, Kind.CHANGED),
        ("content", ["x1", "x2"], "x1", Kind.UNSTABLE),
        ("label", ["cat", "dog"], "cat", Kind.UNSTABLE),
        ("score", [0.1, 0.9], 0.5, Kind.UNSTABLE),
        ("score", [0.5, 0.501], 0.502, Kind.TOLERATED),
        ("score", [0.5, 0.501], 0.9, Kind.CHANGED),
        ("score", [0.3] * 2, 0.1 + 0.2, Kind.TOLERATED),
        ("score", [0.3] * 2, 0.301, Kind.CHANGED),
        ("tokens", [10**6] * 2, 10**6 + 1, Kind.CHANGED),
        ("flag", [1] * 2, True, Kind.CHANGED),
    ],
    ids=lambda _: "",  # The time and a UUID would differ between xdist's workers.
)
def test_values(key, bases, head, kind):
    assert kinds([{key: base} for base in bases], {key: head}) == {key: kind}


def test_presence_counts_even_if_the_value_varies():
    assert kinds([{"id": "r1", "rare": 1}, {"id": "r2"}], {"new": 1}) == {"id": Kind.CHANGED, "new": Kind.ADDED}


def test_a_reply_in_which_everything_varies_shows_nothing():
    assert compare_json([{"n": 1}, {"n": 2}], {"n": 3})[-1].kind is Kind.UNSTABLE


def test_a_text_is_shown_where_it_parts():
    (found,) = compare_json([{"text": "a b c d e f g h i j k l m"}], {"text": "a b c d e X g h i j k l m"})

    assert str(found) == '`text` changed: "… c d e f g h i j k…" became "… c d e X g h i j k…"'


def chat(lead, word, *rest, first="a", **more):
    top = [{"token": token, "logprob": -1.0 - lead * (token != word)} for token in (" b", " c")]
    tokens = [{"token": token, "top_logprobs": top if token == word else []} for token in ("a", word, *rest)]
    choice = {"message": {"content": first + word + "".join(rest)}, "logprobs": {"content": tokens}}
    return {"choices": [choice], "usage": {"total_tokens": len(tokens)}, "model": "m", **more}


@pytest.mark.parametrize(
    ("head", "is_changed"),
    [
        (chat(0.01, " c", " d"), False),
        (chat(3, " c"), True),
        (chat(0.01, " z"), True),
        (chat(0.01, " c", first="?"), True),
        (chat(0.01, " c", model="other"), True),
        (chat(0.01, " c", usage={}), True),
    ],
)
def test_a_tie_excuses_only_what_follows_it(head, is_changed):
    assert (Kind.CHANGED in kinds([chat(0.01, " b")], head).values()) == is_changed
