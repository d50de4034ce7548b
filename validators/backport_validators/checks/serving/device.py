"""The `device` kind."""

import re
from functools import partial
from typing import Annotated

from msgspec import Meta

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.config.convert import require_pattern
from backport_validators.services.messages import ServiceError
from backport_validators.system.hardware import Platform

# torch calls AMD's devices cuda too.
_PLATFORMS: dict[str, tuple[Platform, ...]] = {"cuda": ("cuda", "rocm"), "npu": ("npu",), "xpu": ("xpu",)}


class DeviceCheck(ServiceCheck, frozen=True):
    """Checks that a model's component has its parameters on the right device, and computes there."""

    #: It must be here: `cuda`, `cuda:1`, `npu`, `xpu`, `mps` or `cpu`. Without that accelerator it is `not-run`.
    device: Annotated[str, Meta(pattern=r"^(?:cpu|cuda|npu|xpu|mps|meta)(?::\d+)?$")]
    component: str = ""  #: Hooks watch this attribute path of the pipeline during a call, even if the call loads it.
    #: Instead of hooks, this pattern's group gives the device. Every match in the service's whole log must be right.
    log: str | None = None
    offload: bool = False  #: With `true`, its parameters may rest elsewhere.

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
        if problems := reply.acceptance_problems():
            return reply.observation(problems, claimed=True)
        parameters, compute = reply.measured["parameters"], reply.measured["compute"]
        if not compute:
            message = "The component did not run in this call. Check the pipeline's inputs."
            raise ServiceError(Outcome.UNAVAILABLE, message)
        found = f"It computes on {', '.join(compute)}; its parameters are on {', '.join(parameters) or 'no device'}"
        problems = self._misplacement(compute if self.offload else [*compute, *parameters], found)
        return reply.observation(problems, f"{found}.", claimed=True)

    def _by_log(self, session: Session) -> Observation:
        service = session.context.service(session.service_name)
        reply = session.send(self.base_request) if self.pipeline or self.base_request.endpoint else None
        if reply and (problems := reply.acceptance_problems()):
            return reply.observation(problems, claimed=True)
        # The whole log counts: a model says where it is when it loads, which may be at the start or for another check.
        service.require_searchable_log(0)
        matches = list(re.finditer(self.log or "", service.log_since(0), re.MULTILINE))
        if not matches:
            raise ServiceError(Outcome.UNAVAILABLE, f"No log line matches '{self.log}'.")
        devices = sorted({(match[1] or "").lower() for match in matches})
        found = f"The log says {', '.join(devices)}"
        output = "\n".join([*([reply.summary] if reply else []), *dict.fromkeys(match[0] for match in matches)])
        if problems := self._misplacement(devices, found):
            return Observation("", Outcome.FAILED, "", output, tuple(problems), claimed=True)
        return Observation("", Outcome.PASSED, f"{found}.", output, claimed=True)

    def _misplacement(self, devices: list[str], found: str) -> list[Problem]:
        as_expected = all(self.device in (device, device.partition(":")[0]) for device in devices)
        return [] if as_expected else [Problem(found, f"{found}, not {self.device}")]
