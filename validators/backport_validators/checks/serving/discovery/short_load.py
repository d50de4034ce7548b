"""Puts a short load on one side's server: requests alone, then several at once, then many while memory is read."""

import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from backport_evidence.model.run import Observation, Outcome
from backport_evidence.verdicts.measurements.load import ShortLoad, Wave
from backport_validators.checks.serving.base import Session
from backport_validators.services.base import Call, TimingOptions
from backport_validators.services.load import Burst, LoadGenerator
from backport_validators.services.messages import Request
from backport_validators.services.server import Server
from backport_validators.services.soak import soak

_ALONE, _WAVES = 7, 3  # at most
_SECONDS_EACH = 2  # for the requests alone, for the waves, and for a soak in which memory stays level
_LONGEST_SOAK = 15
_CLIENTS = ((2, 8), (6, 4))  # for a request that takes up to so many seconds; a slower one gets 3
_SLOW = 0.25  # seconds; memory is then read over requests for a single token


def observe_load(session: Session, request: Request, variations: Mapping[str, Request]) -> Observation:
    """Loads the server with the request's stream if it serves one, and otherwise with the request."""
    _, executor, pool = session.context
    with TemporaryDirectory() as replies:
        call = Call(executor, Path(replies, "reply"), pool.locate, TimingOptions((), reads_log=False))
        for candidate in filter(None, (variations.get("streamed"), request)):
            server = session.context.service(session.service_name)
            assert isinstance(server, Server)
            reply = server.send(candidate, call)
            if reply.result == "accepted":
                sample = _Load(LoadGenerator(server, candidate, call, reply)).run()
                return Observation("", Outcome.PASSED, sample=sample)
    return reply.observation(reply.acceptance_problems())


def _wave(burst: Burst, busy_cores: float) -> Wave:
    streams = [(each.token_times.first, each.token_times.last) for each in burst.served if each.token_times]
    return Wave([each.seconds for each in burst.served], busy_cores, streams)


class _Load:
    def __init__(self, generator: LoadGenerator) -> None:
        self._generator = generator
        self._bursts: list[Burst] = []
        self._failed: Burst | None = None

    def run(self) -> ShortLoad:
        first = self._generator.alone
        bursts = self._repeat(1, _ALONE if first.measured["seconds"] < _CLIENTS[-1][0] else 0)
        served = [(each.seconds, each.token_times) for burst, _ in bursts for each in burst.served]
        served.append((first.measured["seconds"], first.token_times))
        alone = [seconds for seconds, _ in served]
        streaming = [times.last - times.first if times else 0 for _, times in served] if first.token_times else []
        latency = median(alone)
        clients = next((clients for longest, clients in _CLIENTS if latency <= longest), 3)
        waves = [_wave(burst, cores) for burst, cores in self._repeat(clients, _WAVES)]
        lengths = [each.token_times.length for burst in self._bursts for each in burst.served if each.token_times]
        is_brief = latency > _SLOW and "max_tokens" in self._generator.request.fields
        sample = ShortLoad(clients, alone, streaming, waves, lengths, {}, is_brief)
        if waves and latency <= _CLIENTS[-1][0]:
            is_parallel = max(waves[-1].latencies) < clients * latency / 2
            sample = self._with_memory(sample, min(clients, 4) if is_parallel and not is_brief else 1)
        return sample._replace(failure=self._failed.failure, log=self._failed.log) if self._failed else sample

    def _repeat(self, clients: int, most: int) -> list[tuple[Burst, float]]:
        """Returns each burst in which all was served, and how many cores the server used in it."""
        process, deadline = self._generator.server.launch.process, time.monotonic() + _SECONDS_EACH
        done: list[tuple[Burst, float]] = []
        while len(done) < most and time.monotonic() < deadline:
            before = process.cpu_seconds()
            if not self._send(self._generator, clients):
                break
            done.append((self._bursts[-1], (process.cpu_seconds() - before) / self._bursts[-1].seconds))
        return done

    def _with_memory(self, sample: ShortLoad, clients: int) -> ShortLoad:
        generator = self._generator
        if sample.is_soak_brief:
            request = generator.request.with_fields({"max_tokens": 1})
            alone = generator.server.send(request, generator.call)
            if alone.result != "accepted":
                return sample
            generator = generator._replace(request=request, alone=alone)
        curves = soak(generator.server, lambda: self._send(generator, clients), _SECONDS_EACH, _LONGEST_SOAK)
        return sample._replace(memory=curves)

    def _send(self, generator: LoadGenerator, clients: int) -> int:
        """Returns how many requests were served, which is none once one has failed."""
        if not self._failed:
            self._bursts.append(burst := generator.burst(clients))
            self._failed = burst if burst.failures else None
        return 0 if self._failed else clients
