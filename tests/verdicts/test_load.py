import random

import pytest

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.measurements.leaks import compare_growth
from backport_evidence.verdicts.measurements.load import ShortLoad, Wave, compare_short_loads
from backport_validators.services.streams import read_stream
from backport_validators.services.token_times import Arrival, token_times

MIB = 2**20


def curve(mebibytes, requests=120, memory="host"):
    return {memory: [(n, int((500 + mebibytes(n)) * MIB)) for n in range(1, requests + 1)]}


def level(n):
    return 0


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (level, lambda n: n, "regressed"),
        (level, lambda n: n / 10, "regressed"),
        (level, lambda n: n + 30 * (n % 7), "regressed"),  # beneath garbage
        (lambda n: n, lambda n: 3 * n, "regressed"),
        (lambda n: n, lambda n: n, "passed"),
        (level, lambda n: 5 * min(n, 60), "passed"),
        (level, lambda n: 3 * (n % 10), "passed"),
        (level, lambda n: 64 * (n > 100), "inconclusive"),
    ],
)
def test_growth(base, head, verdict):
    assert [growth.verdict for growth in compare_growth(curve(base), curve(head))] == [verdict]


def test_a_device_leaks_in_blocks():
    (growth,) = compare_growth(curve(level, 30, "device"), curve(lambda n: n // 20 * 20, 400, "device"))

    assert str(growth).startswith("It leaks device memory")


def test_a_warm_up_that_base_had_time_to_finish_is_no_leak():
    (growth,) = compare_growth(curve(lambda n: min(n, 50), 200), curve(lambda n: min(n, 50), 45))

    assert growth.verdict == "passed"


def test_too_few_requests_do_not_pass():
    assert next(compare_growth(curve(level, 5), curve(level, 5))).verdict == "inconclusive"


def side(latencies, *, alone=0.1, streaming=0.7, cores=0.1, **more):
    waves = [Wave([alone * each for each in latencies], cores)] * 3
    return ShortLoad(len(latencies), [alone] * 8, [alone * streaming] * 8, waves, [40] * 32, {})._replace(**more)


TOGETHER, IN_TURN, SHARING = [1.1] * 8, range(1, 9), [8] * 8


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        (side(TOGETHER), side(IN_TURN, cores=2), "one at a time"),
        (side(TOGETHER), side(SHARING), "one at a time"),  # a lock around each token
        (side(TOGETHER), side(TOGETHER, streaming=0), "held back"),
        (side(TOGETHER), side(TOGETHER, failure="It failed."), "Base serves them all"),
        (side(TOGETHER, memory=curve(level)), side(TOGETHER, memory=curve(lambda n: n)), "leaks"),
        (side(TOGETHER), side(TOGETHER, alone=0.5), ""),  # a busy machine
        (side(TOGETHER), side(SHARING, cores=1), ""),  # and one that is short of cores
        (side(IN_TURN), side(IN_TURN), ""),
        (side(TOGETHER, alone=0.002), side(IN_TURN, alone=0.002, streaming=0), ""),
        (side(TOGETHER, failure="It failed."), side(TOGETHER, failure="It failed."), ""),
    ],
)
def test_the_short_load(base, head, words):
    finding = compare_short_loads(base, head, Finding("serving", "chat: load", Verdict.PASSED))

    assert (finding.blocks, finding.warning) == (bool(words), False)
    assert words in finding.detail


@pytest.mark.parametrize(("starts", "blocks"), [((1, 8, 15), True), ((1, 8, 8), False), ((1, 2, 2), False)])
def test_streams_that_take_turns_show_a_lock_where_times_are_too_noisy(starts, blocks):
    def slow(starts, alone):
        wave = Wave([start + 6 for start in starts], 2, [(start, start + 6) for start in starts])
        return side(TOGETHER, alone=alone, clients=len(starts), waves=[wave])

    finding = Finding("serving", "chat: load", Verdict.PASSED)
    assert compare_short_loads(slow((1, 1, 1, 1), 5), slow(starts, 12), finding).blocks == blocks


def test_memory_that_wanders_is_seldom_a_leak():
    def wandering(seed):
        chance = random.Random(seed)
        steps = [chance.gauss(0, 1) for _ in range(121)]
        return curve(lambda n: sum(steps[:n]))

    growths = (next(compare_growth(wandering(seed), wandering(-seed - 0.5), MIB / 4)) for seed in range(200))
    assert sum(growth.verdict == "regressed" for growth in growths) <= 2


def times(media_type, *chunks):
    body, arrivals = b"", []
    for second, chunk in enumerate(chunks, 1):
        body += chunk
        arrivals.append(Arrival(len(body), second))
    return token_times(body, read_stream(media_type, body), arrivals, is_audio=media_type.startswith("audio"))[:3]


def test_when_tokens_arrive():
    role, word = b'data: {"delta": {"role": "a", "content": ""}}\r\n\r\n', b'data: {"delta": {"content": "a"}}\r\n\r\n'
    usage = b'data: {"usage": {"completion_tokens": 9}}\n\n'

    assert times("text/event-stream", b": hello\n\n", role, word[:9], word[9:], word * 2, b"data: [DONE]\n\n") == (
        4,
        5,
        3,
    )
    assert times("text/event-stream", word, word, usage) == (1, 2, 9)
    assert times("application/x-ndjson", b'{"response": "a"}\n', b'{"response": "b"}\n', b'{"done": true}') == (1, 2, 2)
    assert times("audio/wav", b"RIFF" + bytes(40), bytes(99), bytes(99)) == (2, 3, 0)
    assert times("application/json", b'{"text":', b'"a"}') == (2, 2, 0)
