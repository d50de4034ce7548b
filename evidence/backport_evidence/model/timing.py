"""Paired measurements of one quantity on base and head, and what they show."""

from typing import Literal

from msgspec import Struct

LATENCY, THROUGHPUT = "latency", "throughput"  # Under load, the metrics have names such as "latency at 8".


class Interval(Struct, frozen=True):
    """An estimate and its confidence interval, which has no ends while the runs are too few."""

    estimate: float
    low: float | None = None
    high: float | None = None


class Timing(Struct, frozen=True, omit_defaults=True):
    """The total, a stage, a named metric or the peak memory of a `perf` check."""

    name: str
    unit: str  # "s", "B", or "" if it is not known
    pairs: tuple[tuple[float, float], ...]  # base, head; none if it is `missing`
    role: Literal["metric", "stage", "memory"] = "metric"  # Wall time is a metric.
    rounds: tuple[int, ...] = ()  # how many pairs each two fresh processes gave; empty if each gave one
    higher_is_better: bool = False
    step: float = 0.0  # what its last printed digit is worth
    missing: str = ""  # in which runs it was not reported
    bound: float | None = None  # the greatest `ratio` allowed, such as 1.01
    share_bound: float | None = None  # the greatest `share` allowed, such as 0.01
    kernel: bool = False  # whether it is time in which the accelerator was busy
    process_noise: float = 0.0  # the standard deviation that is assumed between processes; 0 if none is
    concurrency: int = 0  # the level of load that it was measured at, if any
    # The rest follows from the above, by `judge_timings`.
    ratio: Interval | None = None  # of head to base, turned so that more than 1 is worse
    share: Interval | None = None  # the time that a stage adds, as a fraction of base's total
    verdict: Literal["regressed", "inconclusive", "not-run", "passed"] | None = None  # None: it is only shown
    needed: int | None = None  # about how many pairs would decide it, if more pairs can

    @property
    def medians(self) -> tuple[float, float]:
        from statistics import median  # Every command loads this module.

        return median(base for base, _ in self.pairs), median(head for _, head in self.pairs)

    @property
    def typical(self) -> tuple[float, float]:
        """Base's median, and what `ratio` makes of it. Head's own median ignores the pairing, and may disagree."""
        base, head = self.medians
        if self.ratio is None or not (base and head):
            return base, head
        return base, base / self.ratio.estimate if self.higher_is_better else base * self.ratio.estimate
