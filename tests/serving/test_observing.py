"""Real torch modules in a server's workers. torch's `meta` device stands in for an accelerator."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RULES = (Path(__file__).parents[1] / "support/torch_server.py").read_text()
BASE = {"padded": 128, "device": "meta", "device_of_vae": "meta", "dtype": "float32"}
ASK = 'request = { endpoint = "/generate", json.prompt = "a small rabbit" }'


def validate(service, base, head, expect, **tables):
    checks = "".join(f'[check.{name}]\nserver = "s"\nblame = false\n{table}\n' for name, table in tables.items())
    service.prepare("pass", None, checks)
    for side in (base, head):
        service.repo.write({"rules.py": f"SETTINGS = {side!r}\n{RULES}"})
        service.repo.git("commit", "--message", "Side", "rules.py")
    result = service.repo.backport("validate", "--base", "HEAD^", "--json", expect=expect)
    assert service.survivors == []
    return {finding["check"]: finding for finding in result.json["findings"] if finding["id"][0] != "("}


def test_a_servers_workers_are_observed_without_being_disturbed(service):
    head = BASE | {"padded": 512, "device": "cpu", "dtype": "bfloat16"}
    log = 'kind = "http"\nexpect.status = 200\n'
    found = validate(
        service,
        BASE,
        head,
        1,
        unloaded='kind = "device"\nendpoint = "/nothing"',
        first=f'kind = "device"\n{ASK}',  # It imports torch, loads and compiles while it is observed.
        plain=log + ASK,
        job='kind = "padding"\nendpoint = "/v1/videos"\nprompts.p = "a small rabbit"',
        forked='kind = "padding"\nrequest = { endpoint = "/fork", json = {} }\nprompts.p = "a small rabbit"',
        named=f'kind = "device"\ncomponent = "flownet"\ndevice = "meta"\n{ASK}',
        typo=f'kind = "device"\ncomponent = "flow"\n{ASK}',
        idle='kind = "padding"\nrequest = { endpoint = "/nothing", json = {} }\nprompts.p = "a"',
        after=log + ASK,
        front=log + 'endpoint = "/nothing"',
    )

    grew = "The input of TinyPipeline.text_encoder_2 grew from 128 to 512. Base: 3 tokens in 128"
    for name in ("job", "forked"):
        assert (found[name]["verdict"], found[name]["detail"][: len(grew)]) == ("regressed", grew)
    assert (found["first"]["verdict"], found["named"]["verdict"]) == ("regressed", "regressed")
    for said in (
        "Interpolator.flownet ran on the CPU. On base it ran on meta.",
        "The dtype of TinyPipeline.vae changed from float32 to bfloat16.",
        "The compiled parts of TinyPipeline.refiner, TinyPipeline.transformer were seen only",
    ):
        assert said in found["first"]["detail"]
    for name, said in (("unloaded", "has imported torch"), ("idle", "No torch module was seen"), ("typo", "flownet")):
        assert (found[name]["verdict"], said in found[name]["detail"]) == ("not-run", True)
    plain, after, front = (
        json.loads(found[name]["output"].partition("→ 200 ")[2]) for name in ("plain", "after", "front")
    )
    assert plain == after
    assert (after["observed"], front["torch"]) == (False, False)
