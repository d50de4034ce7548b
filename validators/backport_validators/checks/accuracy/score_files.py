"""Reads the scores that a harness wrote for each sample: plain JSON Lines, or lm-eval's `--log_samples`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from backport_evidence.model.run import Outcome
from backport_evidence.text import first_few
from backport_evidence.verdicts.measurements.accuracy import Scored, Scores
from backport_validators.config.convert import decode_text
from backport_validators.services.messages import ABSENT, ServiceError, look_up

_LM_EVAL_FILE = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_LM_EVAL_HASHES = ("doc_hash", "prompt_hash", "target_hash")


def read_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Returns the objects of a JSON Lines file, with their line numbers. Raises ServiceError if there is none."""
    try:
        lines = decode_text(path.read_bytes()).split("\n")
    except (OSError, ValueError) as error:
        raise _unreadable(f"{path.name} cannot be read as text: {error}") from error
    objects = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line)
            except (ValueError, RecursionError):
                value = None
            if not isinstance(value, dict):
                raise _unreadable(f"{path.name}:{number} is not a JSON object. Each line must hold one sample.")
            objects.append((number, value))
    if not objects:
        raise _unreadable(f"{path.name} holds no sample.")
    return objects


def read_scores(files: Sequence[Path], *, pool: bool) -> Scores:
    """Returns the samples of each score. lm-eval's have names such as "gsm8k exact_match,strict-match"."""
    scores: dict[str, list[Scored]] = defaultdict(list)
    for file in files:
        lower_is_better = _lower_is_better(file)
        for number, line in read_lines(file):
            if "doc_id" in line and isinstance(line.get("metrics"), list):
                task = named["task"] if (named := _LM_EVAL_FILE.fullmatch(file.name)) else file.stem
                for name, sample in _lm_eval_scores(line, lower_is_better):
                    if pool:
                        scores[name].append(sample._replace(id=f"{task}/{sample.id}"))
                    else:
                        scores[f"{task} {name}"].append(sample)
            elif line.get("id") is None:
                raise _unreadable(f"{file.name}:{number} has no `id`, nor lm-eval's `doc_id` and `metrics`.")
            else:
                question, answer = _text(line.get("question", line.get("prompt"))), _text(line.get("answer"))
                scores[""].append(Scored(str(line["id"]), line.get("score"), question, answer))
    return dict(scores)


def chosen(scores: Scores, wanted: Sequence[str]) -> Scores:
    """Returns the scores that `metrics` names, each entry by any of a task, a metric and a filter."""
    kept = {} if wanted else dict(scores)
    for entry in wanted:
        if not (matching := {name: scores[name] for name in scores if _parts(entry) <= _parts(name)}):
            known = first_few([f"'{name}'" for name in scores if name], 8) or "one score, which has no name"
            raise _unreadable(f"`metrics` names '{entry}', but the results have {known}.")
        kept |= matching
    return kept


def _parts(name: str) -> set[str]:
    return set(name.replace(",", " ").split())


def _lm_eval_scores(line: dict[str, Any], lower_is_better: set[str]) -> Iterator[tuple[str, Scored]]:
    doc = line.get("doc")
    question = doc.get("question") if isinstance(doc, dict) else None
    question = _text(question or look_up(line, "arguments.gen_args_0.arg_0"))
    digest = _text([line.get(key) for key in _LM_EVAL_HASHES])
    answers = line.get("filtered_resps")
    answer = _text(answers[0] if isinstance(answers, list) and len(answers) == 1 else answers)
    for metric in map(str, line["metrics"]):
        name, score = f"{metric},{line.get('filter', 'none')}", line.get(metric)
        if metric in lower_is_better:
            name, score = f"1 - {name}", 1 - score if isinstance(score, int | float) else score
        yield name, Scored(str(line["doc_id"]), score, question, answer, digest)


def _lower_is_better(samples: Path) -> set[str]:
    """Returns the metrics that count errors, from the summary that lm-eval writes beside the samples."""
    if not (named := _LM_EVAL_FILE.fullmatch(samples.name)):
        return set()
    for summary in samples.parent.glob(f"*_{named['date']}.json"):
        try:
            directions = json.loads(summary.read_bytes())["higher_is_better"][named["task"]]
            # What it logs under "perplexity" is the log-likelihood.
            return {metric for metric, higher in directions.items() if higher is False} - {"perplexity"}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue
    reason = f"lm-eval's summary, which says which way is better, is not beside {samples.name}."
    raise _unreadable(f"{reason} Leave its results_*.json where it wrote it.")


def _text(value: Any) -> str:
    if value is None or value is ABSENT:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _unreadable(message: str) -> ServiceError:
    return ServiceError(Outcome.NOT_RUN, message)
