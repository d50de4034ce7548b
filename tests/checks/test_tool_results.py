"""The fixtures are trimmed results of vLLM 0.18, guidellm 0.8.1 and lm-eval 0.4.13, from runs against a mock server."""

import json
import shutil
from pathlib import Path

import pytest

from backport_validators.checks.accuracy.questions import Question, with_question
from backport_validators.checks.accuracy.score_files import chosen, read_scores
from backport_validators.checks.perf.tool_results import is_rate, read_results
from backport_validators.services.messages import Request, ServiceError

FIXTURES = Path(__file__).parents[1] / "fixtures/tool-results"
SAMPLES = sorted(FIXTURES.glob("lm-eval/samples_*"))


@pytest.mark.parametrize(
    ("tool", "rates", "times"),
    [
        ("vllm", [57.1, 228.4], {"time to first token": 0.0597, "time per token": 0.0132}),
        ("guidellm", [3.43, 13.74], {"latency": 0.1663, "time to first token": 0.1032, "time per token": 0.0178}),
    ],
)
def test_a_benchmark_tool_gives_rates_and_seconds(tool, rates, times):
    metrics = {name: each.value for name, each in read_results([FIXTURES / f"{tool}.json"]).usual_metrics.items()}

    assert [metrics[name] for name in metrics if is_rate(name)] == pytest.approx(rates, rel=0.01)
    assert {name: metrics[name] for name in metrics if not is_rate(name)} == pytest.approx(times, rel=0.01)


@pytest.mark.parametrize("tool", ["vllm", "guidellm"])
def test_failed_requests_are_a_failure(tool):
    with pytest.raises(ServiceError, match="2 of 6 requests failed"):
        read_results([FIXTURES / f"{tool}-failed.json"])


def test_appended_results_are_levels(tmp_path):
    result, file = json.loads((FIXTURES / "vllm.json").read_text()), tmp_path / "sweep.json"
    file.write_text("\n".join(json.dumps(result | {"max_concurrency": level}) for level in (1, 8)))

    assert {"time per token (concurrency 1)", "time per token (concurrency 8)"} < set(read_results([file])[1])


def test_lm_eval_gives_a_score_for_each_task_metric_and_filter():
    scores = read_scores(SAMPLES, pool=False)

    assert {
        name: [sample.score for sample in samples] for name, samples in chosen(scores, ["exact_match"]).items()
    } == {
        "sums exact_match,strict-match": [0, 0, 0],
        "sums exact_match,flexible-extract": [1, 1, 0],
        "sums_again exact_match,none": [0, 0, 0],
    }
    assert scores["sums_again chrf,none"][0].score == ["4", "It is 4"]
    assert read_scores(SAMPLES, pool=True)["exact_match,none"][0].id == "sums_again/0"
    with pytest.raises(ServiceError, match="'acc', but the results have 'sums exact_match,strict-match'"):
        chosen(scores, ["acc"])


def test_lm_eval_says_which_way_is_better(tmp_path):
    folder = shutil.copytree(FIXTURES / "lm-eval", tmp_path / "out")
    (summary,) = folder.glob("results_*")
    summary.write_text(json.dumps({"higher_is_better": {"sums": {"exact_match": False}}}))

    scores = read_scores([folder / SAMPLES[0].name], pool=False)

    assert [sample.score for sample in scores["sums 1 - exact_match,flexible-extract"]] == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "said"), [("", "holds no sample"), ('{"id": 1}\n{"id', "s:2 is not a JSON"), ("{}", "s:1 has no `id`")]
)
def test_bad_scores_are_named(tmp_path, text, said):
    (tmp_path / "s").write_text(text)

    with pytest.raises(ServiceError, match=said):
        read_scores([tmp_path / "s"], pool=False)


@pytest.mark.parametrize(
    ("answer", "reply", "extract", "is_right"),
    [
        ("1000", "It costs $1,000.00.", None, True),
        ("4", "4 is wrong, it is 14", None, False),
        ("4", "It is -4", None, False),
        ("4", "9-4", None, True),
        ("Paris", " paris.\n", None, True),
        ("Paris", "Not Paris", None, False),
        ("B", "Answer: A. No, Answer: B", r"Answer: (\w)", True),
        ("B", "B", r"Answer: (\w)", False),
    ],
)
def test_marking(answer, reply, extract, is_right):
    assert Question("", "", (answer,)).accepts(reply, extract) is is_right


def test_a_question_takes_its_place():
    assert with_question(Request("/ask", json={"a": ["Q: {question}"]}), "Why?").json == {"a": ["Q: Why?"]}
    assert with_question(Request("/v1/completions"), "Why?").json == {"prompt": "Why?"}


HARNESS = """\
import json
with open("scores.jsonl", "w") as file:
    file.writelines(json.dumps({{"id": n, "score": n >= {}}}) + "\\n" for n in range(300))
"""
CONFIG = '[check.q]\nkind = "accuracy"\nrun = "python evaluate.py"\nresults = "scores.jsonl"\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "verdict", "said"),
    [
        (HARNESS.format(60), "regressed", "90.0% → 80.0% on 300 samples"),
        ("", "regressed", "It wrote no scores.jsonl"),
    ],
)
def test_a_harness_is_judged_by_what_it_has_just_written(repo, head, verdict, said):
    stale = "".join(f'{{"id": {n}, "score": 1}}\n' for n in range(300))
    base = {"evaluate.py": HARNESS.format(30), "scores.jsonl": stale}

    finding = repo.compare(base, {"evaluate.py": head}, CONFIG, expect=1).findings("q")["q"]

    assert finding["verdict"] == verdict
    assert said in finding["detail"]
