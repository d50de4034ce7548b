"""The OpenAI-style routes that are known, and the small requests to try on each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Fields = Mapping[str, Any]
MADE_UP_SOUND = "(sound)"
IMAGE_SIZE = "64x64"
SAMPLED = "sampled"
_PROMPT = "A white rabbit"


class Route(NamedTuple):
    """A field in `extensions` is sent only if the server's OpenAPI description has it. In `cases`, None drops one."""

    name: str
    path: str
    needed: Fields  # what every request has
    steady: Fields = {}  # what makes its result repeat
    small: Fields = {}  # what makes it cheap
    extensions: Fields = {}
    cases: Mapping[str, Fields] = {}  # more requests, by what they change
    prompt: str = "prompt"  # the field whose limit is sought
    images: str = ""  # the field whose cap is sought
    files: Mapping[str, str] = {}
    is_form: bool = False
    # Some models need these too: a name for that kind of request, its fields and its files.
    other_input: tuple[str, Fields, Mapping[str, str]] | None = None


_GREEDY = {"temperature": 0, "seed": 42}
_TEXT_CASES: dict[str, Fields] = {
    "streamed": {"stream": True},
    "streamed with usage": {"stream": True, "stream_options": {"include_usage": True}},
    SAMPLED: {"temperature": None, "max_tokens": 24},
    "cut short": {"max_tokens": 2},
    "stop sequence": {"stop": ["e"]},
}
_CONVERSATION = [
    {"role": "system", "content": "Answer in French."},
    {"role": "user", "content": "My name is Zoë, and I live in 東京."},
    {"role": "assistant", "content": "Bonjour !"},
    {"role": "user", "content": "Where do I live?"},
]
_TOOL = {
    "name": "weather",
    "description": "Gives the weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
_CHAT_CASES: dict[str, Fields] = {
    "conversation": {"messages": _CONVERSATION},
    "tool": {
        "messages": [{"role": "user", "content": "What is the weather in Oslo?"}],
        "tools": [{"type": "function", "function": _TOOL}],
    },
}
_PICTURE = {"prompt": _PROMPT}, {"seed": 42}, {"size": IMAGE_SIZE}
_STEPS = {"num_inference_steps": 2}  # With one, some schedulers give a blank picture.
_PICTURE_CASES: dict[str, Fields] = {"negative prompt": {"negative_prompt": "blurry"}}

ROUTES = (
    Route(
        "chat",
        "/chat/completions",
        {"messages": [{"role": "user", "content": "Tell a story about a rabbit."}]},
        _GREEDY,
        {"max_tokens": 12},
        {"logprobs": True, "top_logprobs": 5},  # They show a tie between two tokens.
        _TEXT_CASES | _CHAT_CASES,
        prompt="messages.0.content",
        images="image",
    ),
    Route(
        "completions", "/completions", {"prompt": _PROMPT}, _GREEDY, {"max_tokens": 12}, {"logprobs": 5}, _TEXT_CASES
    ),
    Route(
        "embeddings", "/embeddings", {"input": _PROMPT}, cases={"batch": {"input": [_PROMPT, "Zoë"]}}, prompt="input"
    ),
    Route("images", "/images/generations", *_PICTURE, extensions=_STEPS, cases=_PICTURE_CASES),
    Route(
        "edits",
        "/images/edits",
        *_PICTURE,
        extensions=_STEPS,
        images="image",
        files={"image": IMAGE_SIZE},
        is_form=True,
    ),
    Route(
        "videos",
        "/videos",
        *_PICTURE,
        extensions={**_STEPS, "num_frames": 5},
        cases=_PICTURE_CASES,
        is_form=True,
        other_input=("from an image", {}, {"input_reference": IMAGE_SIZE}),
    ),
    Route(
        "speech",
        "/audio/speech",
        {"input": "Hello there."},
        small={"response_format": "wav"},
        extensions={"seed": 42},
        cases={"streamed": {"stream": True, "response_format": "pcm"}},
        prompt="input",
        other_input=("with a voice", {"voice": "alloy"}, {}),
    ),
    Route(
        "transcription",
        "/audio/transcriptions",
        {},
        {"temperature": 0},
        cases={"streamed": {"stream": True}},
        prompt="",
        files={"file": MADE_UP_SOUND},
        is_form=True,
    ),
)
NOT_STANDARD = ("negative_prompt",)  # A case with such a field is tried only if the description has it.
