"""Says what one operation of torch's dispatcher costs. The names of the counts are the fields of `Cost`."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

from backport_module_inputs import tensors  # type: ignore[import-not-found]

COMPOSITE = "CompositeImplicitAutograd"
# Operations of torch's own whose work is not in proportion to the size of their tensors.
_HEAVY = re.compile(
    r"mm(_|$)|matmul|linear$|conv(olution|_|\d)|attention|transformer|rnn|lstm|gru|fft|linalg_(?!vector_norm)|cdist"
)
_FREE = re.compile(r"(new_)?empty|_unsafe_view|lift_fresh|set_|resize_|record_stream|sym_|is_")
# These touch only a part of their first tensor, which may be a whole vocabulary or cache.
_PARTIAL = re.compile(r"embedding|index$|index_select|gather|_?index_\w+_$|scatter\w*_$")
# The host must wait for these, since it needs a value or the size of the result.
_WAITING = re.compile(r"_local_scalar_dense|equal|nonzero$|masked_select|_?unique")


def inner_kernel(operation: Any, inputs: list[Any]) -> str:
    """Returns the dispatch key of the kernel that would run, if that calls operations which are worth counting.

    Under `inference_mode`, composites such as `linear` arrive whole. A project's own operation may be Python too.
    """
    if any(tensor.is_nested for tensor in inputs):
        return ""
    devices = {"Meta" if tensor.is_meta else tensor.device.type.upper() for tensor in inputs}
    device = min(devices - {"CPU"}, default="CPU")
    keys = [device] if device in ("CPU", "CUDA", "XPU") else []
    key = next((key for key in (*keys, "CompositeExplicitAutograd", COMPOSITE) if _has_kernel(operation, key)), "")
    if key == COMPOSITE:
        return key
    is_python = f"{operation.name().replace('::', '/')}/{key}" in sys.modules["torch"].library._impls
    return key if is_python and operation.namespace != "aten" and not _formula(operation) else ""


@functools.cache
def _has_kernel(operation: Any, key: str) -> bool:
    torch = sys.modules["torch"]
    is_known = isinstance(operation, torch._ops.OpOverload) and torch._C._dispatch_has_kernel(operation.name())
    return bool(is_known and torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), key))


def cost_of(operation: Any, arguments: Any, keywords: Any, result: Any) -> tuple[str, dict[str, int]]:
    """Returns the operation's name if its work cannot be counted, or else "", and the counts."""
    name = operation.name().partition(".")[0]
    library, _, short = name.rpartition("::")
    if library in ("prim", "profiler") or (library == "aten" and (operation.is_view or _FREE.match(short))):
        return "", {}
    inputs, outputs = list(tensors([arguments, keywords])), list(tensors(result))
    if (flops := _flops(operation, short, arguments, keywords, result)) is not None:
        return "", {"calls": 1, "flops": flops}
    if library != "aten" or _HEAVY.search(short):
        return name, {"calls": 1, "elements": sum(tensor.numel() for tensor in inputs + outputs)}
    touched = [tensor for tensor in inputs + outputs if not (_PARTIAL.match(short) and tensor is inputs[0])]
    counts = {"calls": 1, "elements": max((tensor.numel() for tensor in touched), default=0)}
    if short in ("_to_copy", "copy_") and len({tensor.is_cpu for tensor in inputs + outputs}) > 1:
        counts["copies"] = 1
        counts["synchronisations"] = not (keywords.get("non_blocking") or arguments[2:] == (True,))
    elif _WAITING.match(short):
        # Without an accelerator, this counts where one would be waited for.
        counts["synchronisations"] = not (inputs[0].is_cpu and sys.modules["torch"].cuda.is_initialized())
    return "", counts


def _flops(operation: Any, name: str, arguments: Any, keywords: Any, result: Any) -> int | None:
    if name.startswith("_scaled_dot_product") and "backward" not in name:  # torch has no formula for the CPU's kernel.
        query, key, value = arguments[:3]
        return int(2 * query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1]))
    if name in ("mv", "addmv", "dot"):
        return int(2 * arguments[name == "addmv"].numel())
    formula = _formula(operation)
    return int(formula(*arguments, **keywords, out_val=result)) if formula else None


@functools.cache
def _formula(operation: Any) -> Any:
    from torch.utils.flop_counter import flop_registry

    return flop_registry.get(getattr(operation, "overloadpacket", None))
