"""The `device` kind: where a component's parameters are, and where it computes."""

import re
from functools import partial
from typing import Annotated

from msgspec import Meta

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.checks.serving.base import (
    Cases,
    ServiceCheck,
    Session,
    not_accepted,
    observed,
    require_pattern,
)
from backport_validators.services.messages import ServiceError
from backport_validators.system.hardware import Platform

# torch calls AMD's devices cuda too.
_PLATFORMS: dict[str, tuple[Platform, ...]] = {"cuda": ("cuda", "rocm"), "npu": ("npu",), "xpu": ("xpu",)}


class DeviceCheck(ServiceCheck, frozen=True):
    device: Annotated[str, Meta(pattern=r"^(?:cpu|cuda|npu|xpu|mps|meta)(?::\d+)?$")]
    component: str = ""
    log: str | None = None
    offload: bool = False

    def validate_services(self) -> None:
        if len(self.services) != 1:
            raise ValueError("it needs either `server` or `pipeline`")
        if self.log is not None:
            require_pattern(self.log, "log", groups=1)
        elif self.server:
            raise ValueError("a server tells its devices only in its log, so it needs `log`")

    @property
    def platforms(self) -> tuple[Platform, ...]:
        return super().platforms or _PLATFORMS.get(self.device.partition(":")[0], ())

    @property
    def reads_log(self) -> bool:
        return self.log is not None

    def cases(self, session: Session) -> Cases:
        return {self.component or session.context.name: partial(self._by_log if self.log else self._by_hooks, session)}

    def _by_hooks(self, session: Session) -> Observation:
        settings = {"component": self.component, "expected": self.device}
        reply = session.send(self.base_request, watch="devices", settings=settings)
        if problems := not_accepted(reply):
            return observed(reply, problems, "", claimed=True)
        parameters, compute = reply.measured["parameters"], reply.measured["compute"]
        if not compute:
            raise ServiceError(
                Outcome.UNAVAILABLE, "The component did not run in this call. Check the pipeline's inputs."
            )
        found = f"It computes on {', '.join(compute)}; its parameters are on {', '.join(parameters) or 'no device'}"
        right = all(map(self._is_expected, compute if self.offload else [*compute, *parameters]))
        return observed(
            reply, [] if right else [Problem(found, f"{found}, not {self.device}")], f"{found}.", claimed=True
        )

    def _by_log(self, session: Session) -> Observation:
        target = session.service()
        reply = session.send(self.base_request) if self.pipeline or self.base_request.endpoint else None
        if reply and (problems := not_accepted(reply)):
            return observed(reply, problems, "", claimed=True)
        # The whole log counts: a model says where it is when it loads, which may be at the start or for another check.
        target.require_searchable_log(0)
        matches = list(re.finditer(self.log or "", target.log_since(0), re.MULTILINE))
        if not matches:
            raise ServiceError(Outcome.UNAVAILABLE, f"No log line matches '{self.log}'.")
        devices = sorted({(match[1] or "").lower() for match in matches})
        found = f"The log says {', '.join(devices)}"
        output = "\n".join([*([reply.summary] if reply else []), *dict.fromkeys(match[0] for match in matches)])
        if all(map(self._is_expected, devices)):
            return Observation("", Outcome.PASSED, f"{found}.", output, claimed=True)
        return Observation(
            "", Outcome.FAILED, "", output, (Problem(found, f"{found}, not {self.device}"),), claimed=True
        )

    def _is_expected(self, device: str) -> bool:
        return self.device in (device, device.partition(":")[0])
