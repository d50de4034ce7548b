import random
from contextlib import suppress

from backport.git import trailers
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Conflict, Difference, Step
from backport_evidence.model.warnings import PickWarning

PIECES = [
    *'\n\r\t\0 "\\#{}é日\u2028\x85\udcff',
    "\n\n",
    "word",
    "Backport-Note: ",
    'Backport-Pick: {"source": 1}',
    "---",
]


def random_record(chance):
    def text():
        return "x" + "".join(chance.choices(PIECES, k=chance.randrange(8)))

    def step(outcome):
        return Step(
            chance.randbytes(20).hex(),
            outcome,
            chance.choice([None, 7]),
            text(),
            note=chance.choice(["", text()]),
            conflicts=tuple(Conflict(text(), "content", resolution="manual") for _ in range(chance.randrange(3))),
            differences=tuple(Difference(text(), "adapted") for _ in range(chance.randrange(3))),
            warnings=tuple(PickWarning("reverted", text()) for _ in range(chance.randrange(3))),
        )

    series = trailers.Series(text(), text(), chance.randbytes(20).hex())
    steps = [step(outcome) for outcome in (*chance.sample(["applied", "skipped"], chance.randrange(3)), "picked")]
    return trailers.TrailerRecord(series, steps), text()


def test_a_record_reads_back_as_written_and_damage_is_only_ever_refused():
    chance = random.Random(0)
    for _ in range(500):
        record, words = random_record(chance)
        message = trailers.pick_message(words, *record, None)
        assert trailers.parse(message) == record

        second, _ = random_record(chance)
        assert trailers.parse(trailers.pick_message(message, *second, None)) == second

        place = chance.randrange(len(message))
        with suppress(ValueError, RefusedError):
            trailers.parse(message[:place] + chance.choice(PIECES) + message[place + chance.randrange(9) :])
