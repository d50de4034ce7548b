"""The observer against a real process, with the ways in which projects compile their modules."""

import json
import os
import subprocess
import sys

import pytest

from backport_validators.services.observer import Observer
from backport_validators.workspace.interpreter import INJECTED

pytestmark = pytest.mark.slow

WORKER = """
import json, sys, torch
from diffusers import FluxPipeline
from transformers import T5Config, T5EncoderModel

graphs = []

def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward

class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.layer(x).relu()

class Broken(Block):
    def forward(self, x):
        for _ in range(2):
            x = self.layer(x)
            torch._dynamo.graph_break()
        return x

class Engine:
    def __init__(self):
        self.plain, self.in_place, self.inner, self.broken = Block(), Block(), Block(), Broken()
        self.in_place.compile(fullgraph=True, backend=backend)
        self.broken.compile(backend=backend)
        self.wrapped = torch.compile(Block(), fullgraph=True, backend=backend)
        self.function = torch.compile(lambda x: self.inner(x), fullgraph=True, backend=backend)

    def run(self):
        return self.function(self.broken(self.wrapped(self.in_place(self.plain(torch.rand(2)))))).tolist()

class Tokenizer:
    def tokenize(self, prompt):
        return []

    def __call__(self, prompt, max_length=5, **options):
        return type("Batch", (), {"input_ids": torch.tensor([[5, 6, 7, 8, 1] + [0] * (max_length - 5)])})

def flux(length):
    encoder = T5EncoderModel(T5Config(vocab_size=9, d_model=4, d_kv=2, d_ff=4, num_layers=1, num_heads=2)).eval()
    pipeline = FluxPipeline(None, None, None, None, encoder, None, None)
    vars(pipeline)["tokenizer_2"] = Tokenizer()
    return pipeline._get_t5_prompt_embeds("a", max_sequence_length=length, device="cpu", dtype=encoder.dtype).shape[1]

torch.manual_seed(0)
engine = Engine()
for line in sys.stdin:
    torch.manual_seed(0)
    print(json.dumps([eval(line), len(graphs)]), flush=True)
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    observer = Observer(tmp_path_factory.mktemp("observer"))
    env = os.environ | observer.variables | {"PYTHONPATH": str(INJECTED / "site")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=env, **pipes) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield observer, ask


def test_observing_changes_no_result_and_compiles_nothing_again(worker):
    observer, ask = worker
    unobserved = ask("engine.run()")

    observed, sample = observer.observe(lambda: ask("engine.run()"))

    assert unobserved == observed == ask("engine.run()")
    assert {module.name: (module.compiled, module.compute, module.dtypes) for module in sample.modules} == {
        f"Engine.{name}": (name != "plain", ("cpu",), ("float32",))
        for name in ("plain", "in_place", "wrapped", "broken")
    }
    assert sample.gaps == ("Compiled or captured code may have run Engine.inner unobserved.",)


def test_modules_can_be_compiled_while_they_are_observed(worker):
    observer, ask = worker
    fresh = "(torch._dynamo.reset(), graphs.clear(), Engine().run())"

    assert observer.observe(lambda: ask(fresh))[0] == ask(fresh)


def test_the_padding_of_fluxs_second_encoder_is_seen_without_a_mask(worker):
    observer, ask = worker

    _, sample = observer.observe(lambda: ask("flux(512)"))

    (module,) = sample.modules
    assert (module.name, [(call.real, call.padded) for call in module.encodings]) == (
        "FluxPipeline.text_encoder_2",
        [(5, 512)],
    )
