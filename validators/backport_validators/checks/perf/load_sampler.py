"""Samples a server under load. One sample is a burst of requests at each level of concurrency."""

import math
from collections.abc import Sequence
from typing import Any

from backport_evidence.model.run import Outcome
from backport_evidence.verdicts.measurements.load import cut_short
from backport_validators.checks.perf.load_metrics import burst_readings
from backport_validators.checks.perf.metric_parsing import Sample
from backport_validators.checks.perf.rounds import LoadError, Round, SideError
from backport_validators.checks.perf.service_sampler import ServiceSampler
from backport_validators.services.base import Service
from backport_validators.services.load import Burst, LoadGenerator
from backport_validators.services.messages import Reply
from backport_validators.services.server import Server
from backport_validators.workspace.workspace import Side

_BURST_SECONDS = 0.4  # One client sends as many requests as take this long, within the two limits below.
_FEWEST_REQUESTS, _MOST_REQUESTS = 2, 40
_QUEUE_SECONDS = 2  # A server that is this far behind gets no further requests in a burst.
_MOST_SOAK_CLIENTS = 4  # Memory is read between bursts, so larger ones would give too few readings.


class LoadSampler(ServiceSampler):
    def __init__(self, *arguments: Any, levels: Sequence[int], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._levels = sorted(set(levels))
        self._requests = 0  # in a burst, at least; the same for both sides
        self._generators: dict[Side, LoadGenerator] = {}
        self._lengths: dict[Side, list[int]] = {"base": [], "head": []}

    def take_round(self, most_pairs: int) -> Round:
        round = super().take_round(most_pairs)
        if text := cut_short(self._lengths["base"], self._lengths["head"]):
            raise SideError("head", LoadError(Outcome.FAILED, text))
        return round

    def _read(self, side: Side, service: Service, reply: Reply) -> Sample:
        assert isinstance(service, Server)
        self._generators[side] = LoadGenerator(service, self._request, self._call, reply)
        self._lengths[side] += [reply.token_times.length] if reply.token_times else []
        fitting = round(_BURST_SECONDS / reply.measured["seconds"])
        self._requests = self._requests or min(max(fitting, _FEWEST_REQUESTS), _MOST_REQUESTS)
        bursts = (self._burst(side, level, max(math.ceil(self._requests / level), 2)) for level in self._levels)
        return Sample({name: reading for burst in bursts for name, reading in burst_readings(burst)}, {})

    def _send_for_soak(self, side: Side, service: Service) -> int:
        return len(self._burst(side, min(self._levels[-1], _MOST_SOAK_CLIENTS), 1).served)

    def _burst(self, side: Side, clients: int, requests_each: int) -> Burst:
        burst = self._generators[side].burst(clients, requests_each, _QUEUE_SECONDS)
        if burst.failures:
            raise LoadError(Outcome.FAILED, burst.failure, burst.log)
        if burst.is_limited_by_client:
            advice = "A longer request would show more of the server's speed."
            self.head.remark(
                f"At concurrency {clients}, the load generator itself was busy nearly all the time. {advice}"
            )
        self._lengths[side] += [served.token_times.length for served in burst.served if served.token_times]
        return burst
