import msgspec
import pytest

from backport_evidence.model.modules import Encoding, ModuleRun, ModuleSample
from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.replies.modules import compare_devices, compare_padding

BLANK = Finding("c", "c", Verdict.PASSED)
GRAPH = ("What ran in a CUDA graph was not observed.",)


def placed(rife, rest="cuda:0", name="P.rife", dtype="float32", gaps=()):
    modules = [ModuleRun("P.vae", "Vae", (rest,), (rest,), ("bfloat16",))]
    if rife:
        modules.append(ModuleRun(name, "IFNet", tuple(rife.split()), tuple(rife.split()), (dtype,)))
    return ModuleSample(tuple(modules), gaps)


def padded(*lengths):
    runs = (ModuleRun(f"P.e{n}", encodings=(Encoding(5, length, 0.1),)) for n, length in enumerate(lengths))
    return ModuleSample(tuple(runs))


@pytest.mark.parametrize(
    ("base", "head", "verdict", "warning", "said"),
    [
        (placed("cuda:0"), placed("cpu"), "regressed", False, "P.rife ran on the CPU while the rest ran on CUDA."),
        (placed("cuda:0"), placed("cpu cuda:0"), "regressed", False, "ran on the CPU and CUDA. On base"),
        (placed("cuda:0"), placed("cpu", name="Q.flow"), "regressed", False, "Q.flow ran on the CPU"),
        (placed("cuda:0"), placed("cpu", "cpu"), "regressed", False, "P.vae ran on the CPU. On base it ran on CUDA."),
        (placed("cpu"), placed("cuda:0"), "fixed", False, "On base it ran on the CPU."),
        (placed("cpu"), placed("cpu"), "preexisting", False, "while the rest ran on CUDA, as on base."),
        (placed("cuda:0"), placed("cuda:1"), "passed", False, "2 modules ran on CUDA"),
        (placed("cpu", "cpu"), placed("cpu", "cpu"), "skipped", False, "only dtypes were compared"),
        (placed("cuda:0"), placed("cuda:0", dtype="float16"), "passed", True, "changed from float32 to float16"),
        (placed(""), placed("cpu"), "passed", True, "Base did not run it."),
        (placed("cuda:0"), placed(""), "passed", True, "Only base was seen to run P.rife."),
        (placed("cuda:0"), placed("", gaps=GRAPH), "not-run", False, "CUDA graph"),
        (placed("cuda:0"), ModuleSample((), GRAPH), "not-run", False, "CUDA graph"),
    ],
)
def test_devices(base, head, verdict, warning, said):
    finding = compare_devices(base, head, BLANK)

    assert (finding.verdict, finding.warning) == (verdict, warning)
    assert said in finding.detail


@pytest.mark.parametrize(
    ("head", "should_shrink", "verdict", "said"),
    [
        (padded(77, 2048), False, "regressed", "The input of P.e1 grew from 512 to 2048."),
        (padded(5, 2048), True, "regressed", "P.e1 grew"),
        (padded(77, 5), True, "fixed", "P.e1 shrank from 512 to 5."),
        (padded(77, 512), True, "failed", "should pad it less"),
        (padded(77, 512), False, "passed", "P.e0: Base: 5 tokens in 77"),
        (padded(), False, "not-run", "No module was given tokens"),
    ],
)
def test_padding(head, should_shrink, verdict, said):
    stored = msgspec.json.decode(msgspec.json.encode(padded(77, 512)), type=ModuleSample)

    finding = compare_padding(stored, head, BLANK, should_shrink=should_shrink)

    assert finding.verdict == verdict
    assert said in finding.detail
