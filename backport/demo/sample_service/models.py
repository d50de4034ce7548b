"""Real diffusers pipelines with tiny random weights."""

from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLWan, FlowMatchEulerDiscreteScheduler, WanPipeline, WanTransformer3DModel
from transformers import AutoTokenizer, UMT5Config, UMT5EncoderModel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH = 32


def tiny_wan(seed: int) -> Any:
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(Path(__file__).parent / "tokenizer")
    encoder = UMT5Config(vocab_size=len(tokenizer), d_model=WIDTH, d_kv=8, d_ff=64, num_layers=2, num_heads=4)
    pipeline = WanPipeline(
        tokenizer=tokenizer,
        text_encoder=UMT5EncoderModel(encoder).eval(),
        vae=AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1).eval(),
        scheduler=FlowMatchEulerDiscreteScheduler(),
        transformer=WanTransformer3DModel(
            num_attention_heads=2, attention_head_dim=12, text_dim=WIDTH, ffn_dim=32, num_layers=2, rope_max_seq_len=32
        ).eval(),
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(DEVICE)


def tiny_interpolator() -> Any:
    """It makes one frame from its two neighbours."""
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(6, 3, 3, padding=1), torch.nn.Sigmoid()).eval()
