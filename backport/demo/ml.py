"""The demo of the model checks: five PRs to an image and video service, three of which break something."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

from backport.demo.sample_repo import RELEASE, SampleRepo
from backport_evidence.errors import ExitCode, RefusedError
from backport_validators.checks.serving.prompts import plain_prompt
from backport_validators.system.hardware import detect_hardware

_SOURCE = Path(__file__).parent / "sample_service"
_GENERATION, _SERVER = "studio/generation.py", "studio/server.py"
_SERVE = ("--serve", "python -m studio.server {port}")
_LIMIT = """\
        if max(lengths) > self.max_tokens:
            raise ValueError(f"The prompt has {max(lengths)} tokens; the limit is {self.max_tokens}.")
"""
_CAP = """\
        if len(inputs.get("image", ())) > 4:
            return self.reply(400, {"error": {"message": "At most 4 images are supported."}})
"""
_CLIENT_ERROR = """\
        except ValueError as error:
            return self.reply(400, {"error": {"message": str(error)}})
"""
# Each edit is a file, a piece of it, and what that becomes.
_HISTORY = {
    "Reject prompts that are too long (#21)": [
        (_GENERATION, "        return self.wan(", _LIMIT + "        return self.wan(")
    ],
    "Take at most 4 input images (#22)": [(_SERVER, "        try:\n", _CAP + "        try:\n")],
    "Interpolate where the model is, not where the video is (#23)": [(_GENERATION, "video.device", "self.wan.device")],
    "Answer 400, and allow longer video prompts (#24)": [
        (_SERVER, "        except Exception", _CLIENT_ERROR + "        except Exception"),
        (_GENERATION, "weights=2, max_tokens=MAX_TOKENS", "weights=2, max_tokens=512"),
    ],
    "Pad a prompt only to its own length (#25)": [(_GENERATION, "length=self.max_tokens", "length=max(lengths)")],
}


def play(sample: SampleRepo) -> None:
    if lacking := [name for name in ("torch", "diffusers", "transformers", "av") if find_spec(name) is None]:
        raise RefusedError(
            f"This demo needs {', '.join(lacking)}.", hint="Install backport with its extra: pip install '.[ml]'"
        )
    build_history(sample)
    device = "fixed" if detect_hardware(os.environ).platform in ("cuda", "rocm") else "skipped"
    sample.narrate("1. Three fixes for a small image and video service apply cleanly. It has no tests.")
    sample.backport("cherry-pick", "21", "22", "23", "--onto", RELEASE)
    sample.narrate("2. The image cap works. But a long prompt now gets a 500, and the README's example is rejected.")
    sample.backport("validate", *_SERVE, expect=ExitCode.FAILED)
    sample.require_verdicts(
        {"edits: image cap": "fixed", "images: prompt limit": "failed", "example README.md:4": "regressed"}
        | {"videos: devices": device, "videos: padding": "passed"}
    )
    sample.narrate("3. PR 24 mends both by raising the limit, and PR 25 keeps that from padding every prompt further.")
    sample.backport("cherry-pick", "24", "25")
    sample.narrate("4. All seems well. Only the comparison shows that the pictures have changed.")
    sample.backport("validate", *_SERVE, expect=ExitCode.FAILED)
    sample.require_verdicts(
        {"images: prompt limit": "fixed", "example README.md:4": "passed", "videos: padding": "passed"}
        | {"videos": "regressed"}
    )
    sample.narrate("If that is intended, `accept` in a `serving` check lets it pass, and the report shows why.")


def build_history(sample: SampleRepo) -> None:
    files = {f"studio/{path.name}": path.read_text(encoding="utf-8") for path in _SOURCE.glob("*.py")}
    readme = f"# Studio\n\n```sh\ncurl http://localhost:8000/v1/videos -F 'prompt={plain_prompt(90)}'\n```\n"
    sample.start_history(files | {"README.md": readme, **_tokenizer_files()}, 'env = { HF_HUB_OFFLINE = "1" }\n')
    for subject, edits in _HISTORY.items():
        for path, old, new in edits:
            files[path] = files[path].replace(old, new)
        sample.commit(subject, files)


def _tokenizer_files() -> dict[str, str]:
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    words = [*special.values(), *sorted(set(plain_prompt(100).split()))]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    settings = json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **special})
    return {"studio/tokenizer/tokenizer.json": tokenizer.to_str(), "studio/tokenizer/tokenizer_config.json": settings}
