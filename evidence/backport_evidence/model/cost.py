"""The work that one request was counted to take."""

from collections.abc import Iterable

from msgspec import Struct


class Cost(Struct, frozen=True):
    flops: int = 0  # of matrix products, convolutions and attention
    elements: int = 0  # that the other operations went through
    calls: int = 0  # of operations, apart from views
    copies: int = 0  # between the host and a device
    synchronisations: int = 0
    peak: int = 0  # bytes in the tensors that the request has made, in the process that held most

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        parts = list(costs)
        sums = {name: sum(getattr(part, name) for part in parts) for name in cls.__struct_fields__}
        return cls(**sums | {"peak": max((part.peak for part in parts), default=0)})


class Count(Struct, frozen=True):
    """One request's work."""

    components: dict[str, Cost] = {}  # "" has what ran between the modules
    uncounted: dict[str, Cost] = {}  # operations without a formula, with only their calls and their tensors' elements

    @property
    def total(self) -> Cost:
        return Cost.total(self.components.values())


class CostSample(Struct, frozen=True):
    """Two counts of the same request on one side, and what they leave out."""

    count: Count
    repeat: Count  # It shows whether the count is steady, apart from its peak.
    answer_length: int = 0  # in tokens, for a model that writes them one by one
    gaps: tuple[str, ...] = ()  # sentences that say what may have run uncounted
    # The series' changed files, by whether the request ran their changed lines. Only head has them.
    reached: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    opaque: tuple[str, ...] = ()  # those in which no line can be seen to run, such as a kernel's source
