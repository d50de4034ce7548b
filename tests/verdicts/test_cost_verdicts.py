import pytest
from msgspec.structs import replace

from backport_evidence.model.cost import Cost, CostSample, Count
from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.measurements.cost import compare_costs

USUAL = Cost(flops=10**9, elements=10**8, calls=5000, copies=4, synchronisations=12, peak=10**9)
GRAPH = ("What ran in a CUDA graph was not observed.",)


def side(kernel=0, vae=10**8, *, about=(), **counts):
    count = Count(
        {"unet": replace(USUAL, **counts), "vae": Cost(vae)}, {"acme::fused": Cost(calls=kernel)} if kernel else {}
    )
    return CostSample(**{"count": count, "repeat": count, "reached": ("a.py",), **dict(about)})


@pytest.mark.parametrize(
    ("base", "head", "verdict", "said"),
    [
        (side(), side(), "passed", "equal base's: 1.1 GFLOP in 5,000 calls"),
        (side(), side(vae=12 * 10**7), "regressed", "(+1.8%), most of all in vae: from 100 MFLOP to 120 MFLOP"),
        (side(), side(vae=105 * 10**6), "passed", "(+0.5%)"),
        (side(), side(elements=2 * 10**8), "regressed", "elementwise work grew"),
        (side(), side(calls=6000), "regressed", "calls of operations grew"),
        (side(), side(copies=52), "regressed", "host-device copies grew from 4 to 52"),
        (side(), side(synchronisations=100), "regressed", "synchronisations grew"),
        (side(), side(peak=2 * 10**9), "regressed", "from 1 GB to 2 GB"),
        (side(), side(calls=5100, copies=6, synchronisations=24, peak=105 * 10**7), "passed", "grew"),
        (side(), side(vae=2 * 10**8, flops=9 * 10**8), "warning", "arithmetic in vae"),
        (side(3), side(3), "passed", "Not counted: acme::fused"),
        (side(3), side(4), "inconclusive", "more use of acme::fused"),
        (side(3), side(2), "warning", "less use of acme::fused"),
        (side(3), side(flops=2 * 10**9), "inconclusive", "same work in acme::fused"),
        (side(3), side(3, about={"opaque": ("k.cu",)}), "warning", "k.cu"),
        (side(), side(about={"gaps": GRAPH}), "inconclusive", "CUDA graph"),
        (side(about={"gaps": GRAPH}), side(flops=2 * 10**9), "inconclusive", "uncounted"),
        (side(about={"gaps": GRAPH}), side(flops=2 * 10**9, about={"gaps": GRAPH}), "regressed", "incomplete"),
        (side(), side(about={"reached": (), "unreached": ("b.py",)}), "not-run", "b.py"),
        (side(), side(about={"reached": (), "opaque": ("k.cu",)}), "not-run", "k.cu"),
        (side(), side(about={"unreached": ("b.py",)}), "passed", "b.py"),
        (side(), side(about={"repeat": side(flops=2 * 10**9).count}), "inconclusive", "Repeating the request on head"),
        (
            side(about={"answer_length": 9}),
            side(flops=2 * 10**9, about={"answer_length": 12}),
            "inconclusive",
            "9 tokens",
        ),
        (side(about={"answer_length": 9}), side(about={"answer_length": 5}), "inconclusive", "9 tokens"),
        (side(about={"answer_length": 9}), side(flops=2 * 10**9, about={"answer_length": 5}), "regressed", "unet"),
    ],
)
def test_verdict(base, head, verdict, said):
    finding = compare_costs(base, head, Finding("work", "work", Verdict.PASSED))

    assert ("warning" if finding.warning else finding.verdict) == verdict
    assert said in finding.detail


def test_max_growth_widens_every_bound():
    head = side(flops=12 * 10**8, elements=12 * 10**7)

    assert compare_costs(side(), head, Finding("work", "work", Verdict.PASSED), 0.25).verdict is Verdict.PASSED
