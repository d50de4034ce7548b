"""The load generator: several clients at once, each of which sends its next request when its last is answered."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from backport_evidence.model.run import Outcome
from backport_evidence.text import count
from backport_evidence.verdicts.stream_ends import shortfall
from backport_validators.services.base import Call
from backport_validators.services.http_client import BrokenConnectionError
from backport_validators.services.messages import Reply, Request, ServiceError
from backport_validators.services.server import Server
from backport_validators.services.token_times import TokenTimes

# A request is lost after these seconds, and several times what a server needs that takes one request at a time.
_PATIENCE, _TIMES_THE_QUEUE = 20, 4
_LOG_LINES = 12


class Served(NamedTuple):
    seconds: float
    token_times: TokenTimes | None


class Burst(NamedTuple):
    clients: int
    seconds: float
    served: list[Served]
    failures: list[str]  # why each of the other requests was not served
    log: str = ""  # the end of the server's, if some failed
    is_limited_by_client: bool = False  # Our own process was nearly always computing, so the server had to wait for it.

    @property
    def throughput(self) -> float:
        return len(self.served) / self.seconds

    @property
    def failure(self) -> str:
        """Says what went wrong, or is "" if every request was served."""
        if not self.failures:
            return ""
        reason, sent = Counter(self.failures).most_common(1)[0][0], len(self.failures) + len(self.served)
        return f"At concurrency {self.clients}, {len(self.failures)} of {count(sent, 'request')} failed. {reason}"


class LoadGenerator(NamedTuple):
    """`alone` is the reply that the request got with no other beside it. It shows how a complete one ends."""

    server: Server
    request: Request
    call: Call
    alone: Reply

    def burst(self, clients: int, requests_each: int = 1, seconds: float = math.inf) -> Burst:
        """No client starts a further request after `seconds`, or once one is lost. The server is then ended."""
        queue = clients * self.alone.measured["seconds"]
        patience = min(self.call.executor.timeout, _PATIENCE + _TIMES_THE_QUEUE * queue)
        finishers: list[Callable[[], Served]] = []
        errors: list[Exception] = []
        start, position = threading.Event(), self.server.log_position

        def client(number: int) -> None:
            call = self.call._replace(stem=self.call.stem.with_name(f"{self.call.stem.name}-client-{number}"))
            start.wait()
            for _ in range(requests_each):
                try:
                    finishers.append(self._send(call, patience))
                except Exception as error:  # The calling thread reports or raises it.
                    errors.append(error)
                if errors or time.perf_counter() - began > seconds:
                    return

        _allow_connections(clients)
        # As daemons, they do not keep Ctrl-C waiting for the server.
        threads = [threading.Thread(target=client, args=(number,), daemon=True) for number in range(clients)]
        for thread in threads:
            thread.start()
        began, computed = time.perf_counter(), time.process_time()
        start.set()
        for thread in threads:
            thread.join()
        spent = time.perf_counter() - began
        burst = Burst(clients, spent, [], [], is_limited_by_client=time.process_time() - computed > 0.9 * spent)
        for finish in finishers:
            try:
                burst.served.append(finish())
            except (ServiceError, TimeoutError, BrokenConnectionError) as error:
                errors.append(error)
        return self._with_failures(burst, errors, patience, position) if errors else burst

    def _send(self, call: Call, patience: float) -> Callable[[], Served]:
        """Leaves the reply to be read after the burst if it can, since reading it would delay the other clients."""
        exchange = self.server.exchange(patience)
        finish = exchange.begin(self.request, call)
        if self.alone.token_times or not (self.alone.job or self.alone.media):
            return lambda: self._served(finish(), exchange.seconds)
        reply = finish()
        return lambda: self._served(reply, exchange.seconds)

    def _served(self, reply: Reply, seconds: float) -> Served:
        if reply.result != "accepted":
            raise ServiceError(Outcome.FAILED, f"It answered with {reply.refusal}")
        if text := shortfall(reply.stream_end, self.alone.stream_end):
            raise ServiceError(Outcome.FAILED, text)
        return Served(seconds, reply.token_times)

    def _with_failures(self, burst: Burst, errors: list[Exception], patience: float, position: int) -> Burst:
        reasons: dict[type, str] = {
            TimeoutError: f"No whole reply came in {patience:.0f} s",
            BrokenConnectionError: "The connection broke",
        }
        for error in errors:
            if type(error) not in reasons and not (isinstance(error, ServiceError) and error.outcome is Outcome.FAILED):
                raise error
        log = "\n".join(self.server.log_since(position).splitlines()[-_LOG_LINES:])
        failures = [f"{reasons.get(type(error), str(error)).rstrip('.')}." for error in errors]
        if crash := self.server.reply_for_broken_connection("").message:  # A crash also cuts streams short.
            failures = [f"It ended in a crash: {crash}."] * len(errors)
        elif any(isinstance(error, TimeoutError) for error in errors):
            self.server.launch.end()  # It may never answer again.
        return burst._replace(failures=failures, log=log)


def _allow_connections(clients: int) -> None:
    """Raises our limit of open files, which is 256 on macOS. Running out would look like the server's fault."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * clients + 128
    if 0 <= hard < needed:
        message = f"{clients} clients need {needed} open files, and the limit is {hard}. Raise it with `ulimit -n`."
        raise ServiceError(Outcome.NOT_RUN, message)
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
