"""The counts of a real torch process, against figures worked out from the shapes."""

import json
import os
import subprocess
import sys

import pytest

from backport_validators.services.observer import Observer
from backport_validators.workspace.interpreter import INJECTED

pytestmark = pytest.mark.slow

WORKER = """
import json, multiprocessing, sys, torch
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from torch import inference_mode, no_grad

torch.set_num_threads(1)
library = torch.library.Library("acme", "DEF")
library.define("fused(Tensor x) -> Tensor")
library.impl("fused", lambda x: x @ x.T, "CPU")
graphs, pool = [], ThreadPoolExecutor(1)
pool.submit(int).result()

def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward

class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, x):
        x = self.layer(x)
        return torch.nn.functional.scaled_dot_product_attention(x, x, x)

class Engine:
    def __init__(self):
        self.attention, self.conv = Attention(), torch.nn.Conv2d(2, 3, 1)

    def run(self, block=nullcontext, then=lambda x: x):
        with block():
            return then(self.conv(self.attention(torch.ones(1, 2, 4, 8)))).tolist()

def forked():
    child = multiprocessing.get_context("fork").Process(target=engine.run)
    child.start()
    child.join()

def broken(x):
    with no_grad():
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

def compiled():
    module = torch.compile(torch.nn.Linear(8, 8), fullgraph=True, backend=backend)
    function = torch.compile(broken, backend=backend)
    return lambda x: function(module(x))

engine = Engine()
for line in sys.stdin:
    print(json.dumps([eval(line), len(graphs), torch._C._len_torch_dispatch_stack()], default=str), flush=True)
"""
FLOPS = {"Engine.attention": 2 * 8 * 8 * 8 + 2 * (2 * 2 * 4 * 4 * 8), "Engine.conv": 2 * 32 * 2 * 3}


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    observer = Observer(tmp_path_factory.mktemp("observer"))
    env = os.environ | observer.variables | {"PYTHONPATH": str(INJECTED / "site")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=env, **pipes) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        def count(expression):
            before = ask(expression)
            counted, sample = observer.observe(lambda: ask(expression), counting="alone")
            assert before == counted == ask(expression)
            return sample

        yield ask, count


@pytest.mark.parametrize(
    "call",
    [
        "engine.run()",
        "engine.run(no_grad)",
        "engine.run(inference_mode)",
        "pool.submit(engine.run, inference_mode).result()",
        "forked()",
    ],
)
def test_arithmetic_is_exact_wherever_it_runs(worker, call):
    sample = worker[1](call)

    assert {name: cost.flops for name, cost in sample.count.components.items() if name} == FLOPS
    assert (sample.gaps, sample.count.uncounted) == ((), {})


@pytest.mark.parametrize("block", ["no_grad", "inference_mode"])
def test_work_between_modules_is_counted(worker, block):
    work = "[(torch.ones(1000, 1000).sum().item(), x.to('meta')) for _ in range(3)]"
    sample = worker[1](f"engine.run({block}, lambda x: {work} and torch.ops.acme.fused(x[0, 0]))")

    between = sample.count.components[""]
    assert (between.elements // 10**6, between.peak // 10**6) == (6, 4)
    assert (between.copies, between.synchronisations) == (3, 6)
    assert {name: cost.calls for name, cost in sample.count.uncounted.items()} == {"acme::fused": 1}
    assert between.flops == 2 * 4 * 8 * 4  # inside it


@pytest.mark.parametrize("block", ["no_grad", "inference_mode"])
def test_counting_compiles_nothing_again(worker, block):
    ask, count = worker
    ask("(later := compiled())")

    sample = count(f"engine.run({block}, later)")

    assert ask("0")[1] >= 3
    assert any(module.compiled for module in sample.modules)
    assert not [gap for gap in sample.gaps if "failed" in gap]
