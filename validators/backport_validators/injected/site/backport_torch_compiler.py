"""Asks torch.compile what it has done, and keeps it away from our functions."""

from __future__ import annotations

import sys
from typing import Any


def has_compiled() -> bool:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats", {}).get("unique_graphs"))


def never_compiled(function: Any, *, with_callees: bool = True) -> Any:
    """Keeps torch.compile from compiling a function of ours that is called between its graphs."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if hasattr(frames, "skip_code"):  # before torch 2.7
        frames.skip_code(function.__code__)
    else:
        skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        strategy = frames._FrameExecStrategy(skip, skip if with_callees else default)
        frames.set_code_exec_strategy(function.__code__, strategy)
    return function
