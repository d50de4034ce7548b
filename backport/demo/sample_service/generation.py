"""Turns prompts into frames: arrays of time, height, width and colour, from 0 to 1."""

from collections.abc import Sequence
from typing import Any

import numpy
import torch

from .models import tiny_interpolator, tiny_wan

SIDE = 32
MAX_TOKENS = 64


class Generator:
    def __init__(self, weights: int, max_tokens: int) -> None:
        self.wan = tiny_wan(weights)
        self.text_encoder = self.wan.text_encoder
        self.max_tokens = max_tokens

    def generate(self, prompt: str, negative_prompt: str, seed: int, count: int) -> Any:
        lengths = [len(self.wan.tokenizer(text).input_ids) for text in (prompt, negative_prompt)]
        print(f"generating from {max(lengths)} tokens")
        return self.wan(
            prompt=prompt,
            negative_prompt=negative_prompt,
            max_sequence_length=self.max_tokens,
            generator=torch.Generator().manual_seed(seed),
            height=SIDE,
            width=SIDE,
            num_frames=count,
            num_inference_steps=2,
        ).frames[0]


class Images(Generator):
    def __init__(self) -> None:
        super().__init__(weights=1, max_tokens=MAX_TOKENS)

    def __call__(self, prompt: str, negative_prompt: str = "", seed: int = 0, image: Sequence[Any] = ()) -> Any:
        layers = [numpy.asarray(frame.convert("RGB").resize((SIDE, SIDE))) / 255 for frame in image]
        return {"images": numpy.mean([self.generate(prompt, negative_prompt, seed, 1)[0], *layers], axis=0)}


class Videos(Generator):
    def __init__(self) -> None:
        super().__init__(weights=2, max_tokens=MAX_TOKENS)
        self.interpolator = tiny_interpolator()

    def __call__(self, prompt: str, negative_prompt: str = "", seed: int = 0) -> Any:
        video = torch.from_numpy(self.generate(prompt, negative_prompt, seed, 5)).permute(0, 3, 1, 2)
        device = video.device
        print(f"interpolator loaded on device: {device.type}")
        with torch.no_grad():
            between = self.interpolator.to(device)(torch.cat([video[:-1], video[1:]], 1).to(device)).cpu()
        frames = torch.cat([torch.stack([video[:-1], between], 1).flatten(0, 1), video[-1:]])
        return {"frames": frames.permute(0, 2, 3, 1).numpy()}
