"""The `cost` kind, from the configuration to the verdict."""

import pytest

MODEL = """\
import torch

class Pipeline:
    def __init__(self):
        self.text_encoder = torch.nn.Linear(32, 64)
        self.transformer = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
        self.table = None

    def __call__(self, mode):
        if self.table is None:
            self.table = torch.ones({table}, 64) @ torch.ones(64, 64)
        x = self.text_encoder(torch.ones(32, 32))
        for _ in range(48):
            x = self.transformer(x)
        return __import__(mode).finish(self, x)
"""
FINISH = "def finish(pipeline, x):\n    return {}\n"


@pytest.mark.slow
def test_one_more_step_in_48_is_found_with_one_start_a_side(repo):
    heads = {"longer": "pipeline.transformer(x)", "sound": "x.clamp(-1, 1)", "untouched": "x"}
    tables = (
        f'[check.{name}]\nkind = "cost"\npipeline = "p"\nblame = false\nrequest.json.mode = "{name}"\n'
        for name in heads
    )
    repo.commit("Base", {"model.py": MODEL.format(table=1)} | {f"{name}.py": FINISH.format("x") for name in heads})
    repo.commit("Head", {"model.py": MODEL.format(table=9999)} | {f"{n}.py": FINISH.format(heads[n]) for n in heads})
    repo.write({"backport.toml": '[pipeline.p]\nfactory = "model:Pipeline"\n' + "".join(tables)})

    result = repo.backport("validate", "--base", "HEAD^", "--json", expect=1)

    longer, sound, untouched = (result.findings(name)[name] for name in heads)
    assert [each["verdict"] for each in (longer, sound, untouched)] == ["regressed", "passed", "not-run"]
    assert "(+2.1%), most of all in Pipeline.transformer" in longer["detail"]
    step, encoder = 4 * 2 * 32 * 64 * 64, 2 * 32 * 32 * 64
    assert longer["measures"][0] == {"name": "arithmetic", "base": 48 * step + encoder, "head": 49 * step + encoder}
    assert "elementwise work grew" in sound["detail"]
    assert not sound.get("warning")


@pytest.mark.slow
def test_serve_counts_a_route_and_blames_the_commit(service):
    rules = """\
import torch
layer = torch.nn.Linear(8, 8)
def answer(path, fields):
    if path not in ("/v1/embeddings", "/v1/completions"):
        return 404, {{}}
    x = layer(torch.ones(1, 8))
    if path == "/v1/embeddings":
        {}
    return 200, {{"data": "fine"}}
"""
    service.prepare("pass", None, '[check.api]\nkind = "serving"\nserver = "s"\nlimits = false\n')
    for subject, line in (("Base", "pass"), ("Sound (#1)", "x.relu()"), ("Costly (#2)", "layer(x.relu())")):
        service.repo.write({"rules.py": rules.format(line)})
        service.repo.git("commit", "--message", subject, "rules.py")

    found = service.repo.backport("validate", "--base", "HEAD~2", "--json", expect=1).findings("api")

    head = service.repo.git("rev-parse", "HEAD").strip()
    costly, other = found["embeddings: cost"], found["completions: cost"]
    assert (costly["verdict"], [cause["commit"] for cause in costly["caused_by"]]) == ("regressed", [head])
    assert (other["verdict"], other.get("warning", False)) == ("skipped", False)
    assert "not seen to run the changes in rules.py" in other["detail"]


@pytest.mark.slow
def test_recording_heads_lines_does_not_raise_its_peak(repo):
    model = """\
import torch

class Pipeline:
    def __init__(self):
        self.encoder, self.layer = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def __call__(self):
        x = torch.ones(64, 8) + self.encoder(torch.ones(8))
        for _ in range({}):
            x = x - self.layer(x)
        return x
"""
    repo.commit("Base", {"model.py": model.format("4")})
    repo.commit("Head", {"model.py": model.format("3 + 1")})
    repo.write(
        {"backport.toml": 'pipeline.p.factory = "model:Pipeline"\n[check.work]\nkind = "cost"\npipeline = "p"\n'}
    )

    found = repo.backport("validate", "--base", "HEAD^", "--json", expect=0).findings("work")

    assert found["work"]["detail"].startswith("The counts equal base's")
