"""`sequence-length` and `image-count`, with the tokenizer and the encoder of google-t5/t5-small."""

import os

import pytest

from backport_validators.checks.serving.prompts import Prompts
from backport_validators.services.huggingface import Model, fetch

pytestmark = pytest.mark.slow

T5 = Model("google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4")
T5_TABLE = (
    f'[model.t5]\nrepo = "{T5.repo}"\nrevision = "{T5.revision}"\ninclude = ["*.json", "*.model", "*.safetensors"]\n'
)
LENGTH = f"""\
[check.c]
kind = "sequence-length"
server = "s"
endpoint = "/generate"
tokenizer = "{T5.repo}@{T5.revision}"
"""
COUNT = '[check.c]\nkind = "image-count"\nserver = "s"\nendpoint = "/v1/images/edits"\nlimit = 2\nimage-size = "8x8"\n'
CLEAR = "400, {'detail': 'too many tokens or images'}"


@pytest.fixture
def t5(hub_cache):
    return fetch(Model(T5.repo, T5.revision, include=("*token*", "*.model", "config.json")), os.environ).path


def limited(t5, limit, refusal=CLEAR, fields=("prompt", "negative_prompt")):
    return f"""\
        from tokenizers import Tokenizer
        answer.t5 = getattr(answer, "t5", None) or Tokenizer.from_file("{t5}/tokenizer.json")
        if any(len(answer.t5.encode(fields.get(name, ""))) > {limit} for name in {fields}):
            return {refusal}
        return 200, {{}}
        """


@pytest.mark.parametrize(
    ("template", "special"), [("{prompt}", True), ("{prompt}", False), ("summarize: {prompt}.", True)]
)
def test_prompts_have_exactly_the_length_asked_for(t5, template, special):
    from tokenizers import Tokenizer

    tokenizer, prompts = Tokenizer.from_file(f"{t5}/tokenizer.json"), Prompts(t5, template, special)

    for length in (*range(prompts.shortest, 60), 512, 513):
        text = template.format(prompt=prompts.of_length(length))
        assert len(tokenizer.encode(text, add_special_tokens=special)) == length


@pytest.mark.parametrize(
    ("head", "verdicts"),
    [
        ((32,), ["passed", "fixed", "passed", "fixed"]),
        ((31,), ["regressed", "fixed", "regressed", "fixed"]),
        ((33,), ["passed", "failed", "passed", "failed"]),
        ((32, "500, {'error': 'too many tokens'}"), ["passed", "failed", "passed", "failed"]),
        ((32, "400, {'error': 'no'}"), ["passed", "failed", "passed", "failed"]),
        ((32, "400, {'error': 'NoneType has no tokenizer'}"), ["passed", "failed", "passed", "failed"]),
        ((32, CLEAR, ("prompt",)), ["passed", "fixed", "passed", "failed"]),
    ],
)
def test_a_stated_limit(service, t5, head, verdicts):
    code = 0 if set(verdicts) <= {"passed", "fixed"} else 1

    result = service.compare(limited(t5, 9999), limited(t5, *head), LENGTH + "limit = 32", expect=code)

    assert list(result.verdicts("c").values()) == verdicts
    assert result.json["checks"][0]["models"] == [f"{T5.repo}@{T5.revision}"]


@pytest.mark.parametrize(
    ("base", "head", "verdict", "detail"),
    [
        (40, 40, "passed", "The limit is 40 tokens on both sides."),
        (40, 57, "passed", "The limit moved from 40 tokens to 57 tokens."),
        (40, 23, "regressed", "The limit moved from 40 tokens to 23 tokens."),
        (999, 23, "fixed", "The limit moved from none up to 64 tokens to 23 tokens."),
        (40, 999, "regressed", "The limit moved from 40 tokens to none up to 64 tokens."),
    ],
)
def test_bisection_reports_how_the_limit_moved(service, t5, base, head, verdict, detail):
    config = LENGTH + "negative = false\nsearch-up-to = 64"

    result = service.compare(limited(t5, base), limited(t5, head), config, expect=int(verdict == "regressed"))

    (finding,) = result.findings("c").values()
    assert (finding["verdict"], finding["warning"]) == (verdict, verdict == "fixed")
    assert finding["detail"].startswith(detail)


def test_limit_and_padding_of_a_real_encoder(repo, hub_cache):
    source = """\
        from transformers import AutoTokenizer, T5EncoderModel

        class Encoder:
            def __init__(self, path):
                self.tokenizer = AutoTokenizer.from_pretrained(path)
                self.text_encoder = T5EncoderModel.from_pretrained(path)

            def __call__(self, prompt):
                if STRICT and len(self.tokenizer(prompt).input_ids) > PAD:
                    raise ValueError("The prompt is too long.")
                batch = self.tokenizer([prompt], padding="max_length", max_length=PAD, truncation=True)
                return self.text_encoder(**batch.convert_to_tensors("pt"))
        """
    config = f"""{T5_TABLE}
[pipeline.p]
factory = "encoder:Encoder"
arguments.path = "{{model.t5}}"
[check.limit]
kind = "sequence-length"
pipeline = "p"
tokenizer = "{{model.t5}}"
limit = 96
negative = false
[check.padding]
kind = "padding"
pipeline = "p"
prompts.short = "A rabbit hops"
"""
    base, head = (f"        PAD, STRICT = {values}\n{source}" for values in ((32, False), (96, True)))

    result = repo.compare({"encoder.py": base}, {"encoder.py": head}, config, expect=1)

    assert result.verdicts("limit") == {"prompt: 96 tokens": "passed", "prompt: 97 tokens": "fixed"}
    padding = result.findings("padding")["short"]
    measures = {measure["name"]: (measure["base"], measure["head"]) for measure in padding["measures"]}
    assert (padding["verdict"], measures["real tokens"], measures["padded length"]) == ("regressed", (5, 5), (32, 96))
    assert min(measures["encoder seconds"]) > 0


@pytest.mark.parametrize(
    ("accepted", "cap", "refusal", "verdicts"),
    [
        ("picture()", 2, CLEAR, ["passed", "fixed"]),
        ("picture()", 1, CLEAR, ["regressed", "fixed"]),
        ("picture()", 3, CLEAR, ["passed", "failed"]),
        ("picture()", 2, "500, {'error': 'too many images'}", ["passed", "failed"]),
        ("picture()", 2, "400, {'error': 'bad request'}", ["passed", "failed"]),
        ("{'data': [{'b64_json': 'AAAA'}]}", 2, CLEAR, ["regressed", "fixed"]),
        ("{}", 2, CLEAR, ["regressed", "fixed"]),
    ],
)
def test_image_count(service, accepted, cap, refusal, verdicts):
    head = f"return ({refusal}) if len(fields['image']) > {cap} else (200, {accepted})"

    result = service.compare("return 200, picture()", head, COUNT, expect=int(verdicts != ["passed", "fixed"]))

    assert result.verdicts("c") == dict(zip(("2 images", "3 images"), verdicts, strict=True))
