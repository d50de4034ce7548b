"""The `device` kind."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from backport_evidence.model.modules import ModuleRun
from backport_evidence.model.run import Finding, Observation, Outcome, Problem
from backport_evidence.verdicts.replies.modules import judge_module_devices
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.modules import WHOLE_PIPELINE, observe_modules
from backport_validators.config.convert import require_pattern
from backport_validators.services.messages import ServiceError
from backport_validators.system.hardware import Platform

# torch calls AMD's devices cuda too.
_PLATFORMS: dict[str, tuple[Platform, ...]] = {"cuda": ("cuda", "rocm"), "npu": ("npu",), "xpu": ("xpu",)}


class DeviceCheck(ServiceCheck, frozen=True):
    """Checks that no module has left the accelerator that it has on base, or that modules are on a given device."""

    #: They must be here: `cuda`, `cuda:1`, `npu`, `xpu`, `mps` or `cpu`. Without that accelerator it is `not-run`. By
    #: default each module's device and dtype are compared with base's.
    device: Annotated[str, Meta(pattern=r"^(?:cpu|cuda|npu|xpu|mps|meta)(?::\d+)?$")] | None = None
    #: Only this module counts: an attribute path of a pipeline, or a part of the name that a report gives it.
    component: str = ""
    #: Instead of observing, this pattern's group gives the device. Every match in the service's log must be right.
    log: str | None = None
    offload: bool = False  #: With `true`, its parameters may rest elsewhere.

    def validate_services(self) -> None:
        if self.log is None:
            super().validate_services()
            return
        if len(self.services) != 1:
            raise ValueError("it needs either `server` or `pipeline`")
        require_pattern(self.log, "log", groups=1)
        if self.device is None:
            raise ValueError("with `log`, it needs the `device` that the log must name")

    @property
    def platforms(self) -> tuple[Platform, ...]:
        return super().platforms or _PLATFORMS.get((self.device or "").partition(":")[0], ())

    @property
    def reads_log(self) -> bool:
        return self.log is not None

    def cases(self, session: Session) -> Cases:
        observe = self._by_log if self.log else self._by_observing
        return {self.component or session.context.name: partial(observe, session)}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return super().judge(context, base, head) if self.device else judge_module_devices(context.name, base, head)

    def _by_observing(self, session: Session) -> Observation:
        if self.device is None:
            return observe_modules(session, self.base_request, self.component)
        component = self.component or (WHOLE_PIPELINE if self.pipeline else "")
        probe = {"needs": self.device} if self.pipeline else {}
        seen = observe_modules(session, self.base_request, component, **probe)
        if seen.sample is None:
            return replace(seen, claimed=True)
        modules: Sequence[ModuleRun] = seen.sample.modules
        modules = [module for module in modules if module.parameters] or modules
        compute = sorted({device for module in modules for device in module.compute})
        parameters = sorted({device for module in modules for device in module.parameters})
        if not compute:
            raise ServiceError(Outcome.UNAVAILABLE, "It gave no tensor, so nothing shows where it computes.")
        if seen.sample.gaps:
            session.context.warn("(unobserved)", " ".join(seen.sample.gaps))
        found = f"It computes on {', '.join(compute)}; its parameters are on {', '.join(parameters) or 'no device'}"
        if problems := self._misplacement(compute if self.offload else [*compute, *parameters], found):
            places = (f"{module.name}: {', '.join(module.compute)}" for module in modules if self.server)
            return Observation("", Outcome.FAILED, "", "\n".join([seen.output, *places]), tuple(problems), claimed=True)
        return Observation("", Outcome.PASSED, f"{found}.", seen.output, claimed=True)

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
