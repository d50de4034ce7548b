"""Reads the arguments of a torch module's call: its tensors, and how long its tokens are with and without padding."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any


def tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors(item)


def token_lengths(module: Any, arguments: Any, keywords: dict[str, Any], is_encoder: bool) -> tuple[int, int] | None:
    """Returns the number of tokens in the batch's longest prompt, and the length that the module works on.

    It returns None if the module is given no tokens. The first tensor of a known encoder always counts as tokens.
    """
    torch = sys.modules["torch"]
    positional = list(tensors(arguments))
    named = next(tensors([keywords.get("input_ids"), keywords.get("inputs_embeds")]), None)
    ids = next(tensors([named, positional, keywords]), None)
    if ids is None or ids.dim() == 0 or not ids.numel():
        return None
    if not (is_encoder or named is not None or (ids.dim() == 2 and ids.dtype in (torch.int32, torch.int64))):
        return None
    if ids.is_meta or (ids.is_cuda and torch.cuda.is_current_stream_capturing()):  # Its values cannot be read.
        return None
    padded = int(ids.shape[-2] if ids.is_floating_point() and ids.dim() > 1 else ids.shape[-1])
    masks = tensors([keywords.get("attention_mask"), keywords.get("mask"), positional[1:2]])
    mask = next((tensor for tensor in masks if tensor.dim() in (1, 2) and tensor.shape[-1] == padded), None)
    # Some models attend to their padding, with no mask or with one of ones. Their tokens still tell.
    if mask is not None and not bool((mask > 0).all()):
        return int((mask > 0).sum(-1).max()), padded
    if ids.is_floating_point():
        return None if mask is None else (padded, padded)
    if ids.dim() == 1 and not is_encoder:  # An engine has packed its requests into one row.
        return padded, padded
    pad = getattr(getattr(module, "config", None), "pad_token_id", None)
    return max(1, *(_unpadded_length(row, pad) for row in ids.reshape(-1, padded).tolist())), padded


def _unpadded_length(row: list[int], pad: int | None) -> int:
    """Takes off the token that repeats at the end. No tokenizer is asked: a pipeline may have several."""
    length = len(row)
    while length and row[length - 1] == row[-1]:
        length -= 1
    if row[-1] == pad or 0 < length < len(row) - 1:
        return length
    return len(row) - next((index for index, token in enumerate(row) if token != pad), 0)  # padded on the left
