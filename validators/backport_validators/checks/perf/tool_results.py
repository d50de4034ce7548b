"""Reads a benchmark's result files, and knows those of `vllm bench serve` and guidellm."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from backport_evidence.model.run import Outcome
from backport_validators.checks.perf.metric_parsing import Reading, Results
from backport_validators.config.convert import decode_text
from backport_validators.services.messages import ABSENT, ServiceError, look_up

_RATE = re.compile(r"throughput|goodput|per_s(?:ec(?:ond)?)?(?![a-z])")
# Each metric's path in one benchmark of vLLM, and in one of guidellm.
_USUAL_METRICS = {
    "request throughput": ("request_throughput", "requests_per_second.successful.mean"),
    "token throughput": ("output_throughput", "output_tokens_per_second.successful.mean"),
    "latency": ("median_e2el_ms", "request_latency.successful.median"),
    "time to first token": ("median_ttft_ms", "time_to_first_token_ms.successful.median"),
    "time per token": ("median_tpot_ms", "inter_token_latency_ms.successful.median"),
}


class _Benchmark(NamedTuple):
    """One level of load."""

    level: str
    served: int
    failed: int
    metrics: dict[str, Reading]


def is_rate(name: str) -> bool:
    """Whether a metric's name or path says that more of it is better."""
    return bool(_RATE.search(name))


def read_results(files: Sequence[Path]) -> Results:
    """Raises ServiceError if a request failed, since a server that drops requests looks fast."""
    documents = [document for file in files for document in _documents(file)]
    benchmarks = [benchmark for document in documents for benchmark in _benchmarks(document)]
    metrics, seen = dict[str, Reading](), Counter[str]()
    for level, served, failed, own in benchmarks:
        seen[level] += 1
        label = f" ({level}{f', run {seen[level]}' if seen[level] > 1 else ''})" if len(benchmarks) > 1 else ""
        if failed:
            raise ServiceError(Outcome.FAILED, f"{failed} of {served + failed} requests failed{label}.")
        if not served:
            raise ServiceError(Outcome.FAILED, f"No request was completed{label}.")
        metrics |= {name + label: reading for name, reading in own.items()}
    return Results(documents[0] if len(documents) == 1 else documents, metrics)


def _documents(file: Path) -> Iterator[Any]:
    """Yields a file's JSON. `--append-result` writes one document after another."""
    try:
        rest = decode_text(file.read_bytes()).strip()
        while True:
            document, end = json.JSONDecoder().raw_decode(rest)
            yield document
            if not (rest := rest[end:].lstrip()):
                return
    except (OSError, ValueError, RecursionError) as error:
        raise ServiceError(Outcome.NOT_RUN, f"{file.name} is not JSON ({error}). Check `results`.") from error


def _benchmarks(document: Any) -> Iterator[_Benchmark]:
    if isinstance(served := look_up(document, "completed"), int) and "request_throughput" in document:
        # Older releases have no `failed`.
        failed = max(_count(document, "failed"), _count(document, "num_prompts") - served)
        streams = document.get("max_concurrency")
        level = f"concurrency {streams}" if streams else f"rate {document.get('request_rate')}"
        yield _Benchmark(level, served, failed, _metrics(document, 0))
    listed = look_up(document, "benchmarks")
    for benchmark in listed if isinstance(listed, list) else ():
        if (totals := look_up(benchmark, "metrics.request_totals")) is not ABSENT:
            # A sweep chooses its rates anew in each run, so they cannot name a level.
            kind, streams = (look_up(benchmark, f"config.strategy.{key}") for key in ("type_", "streams"))
            level = f"concurrency {streams}" if isinstance(streams, int) else kind if isinstance(kind, str) else "load"
            # Its totals leave out the warm-up. An incomplete request is one that it cut off itself.
            failed = max(_count(totals, "errored"), _count(benchmark, "scheduler_state.errored_requests"))
            yield _Benchmark(level, _count(totals, "successful"), failed, _metrics(benchmark["metrics"], 1))


def _count(document: Any, path: str) -> int:
    return number if isinstance(number := look_up(document, path), int) else 0


def _metrics(figures: Any, tool: int) -> dict[str, Reading]:
    """Leaves out what was not measured, which both tools write as 0."""
    metrics = {}
    for name, paths in _USUAL_METRICS.items():
        value = look_up(figures, paths[tool])
        if isinstance(value, int | float) and 0 < value < math.inf:
            metrics[name] = Reading(value / 1000 if "_ms" in paths[tool] else value, "" if is_rate(name) else "s")
    return metrics
