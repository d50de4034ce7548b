"""The `rules.py` of a server whose torch modules run in worker processes. Tests put `SETTINGS` in front of it."""

import gc
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

SETTINGS = globals().get("SETTINGS", {})
state = {}


def load():
    import torch

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = torch.nn.Embedding(8, 4)

        def forward(self, ids, mask=None):
            return self.embed(ids).mean(1)

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 4)

        def forward(self, x):
            return self.layer(x).relu()

        def decode(self, x):
            return self.layer(x.to(self.layer.weight))

    class Interpolator:
        def __init__(self):
            self.flownet = torch.nn.Linear(4, 4).to(SETTINGS["device"])

        def run(self, x):
            return self.flownet(x.to(self.flownet.weight))

    class TinyPipeline(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.text_encoder, self.text_encoder_2 = Encoder(), Encoder()
            self.transformer = torch.nn.Sequential(Block(), Block())
            self.refiner = torch.compile(Block(), fullgraph=True, backend=count_graph)
            self.vae = Block().to(SETTINGS["device_of_vae"], getattr(torch, SETTINGS["dtype"]))
            for block in self.transformer:
                block.compile(fullgraph=True, backend=count_graph)

        def forward(self, prompt):
            words = [2 + index % 5 for index, _ in enumerate(prompt.split())]
            ids = torch.tensor([words + [1] * (77 - len(words))])
            # As in Flux, the second encoder gets no mask, and has another pad token than the first.
            more = torch.tensor([words + [0] * (SETTINGS["padded"] - len(words))])
            x = self.refiner(self.transformer(self.text_encoder(ids, ids != 1) + self.text_encoder_2(more)))
            self.vae.decode(x)
            Interpolator().run(x)
            return (x + torch.rand(4)).tolist()

    torch.manual_seed(0)
    state.update(pipeline=TinyPipeline(), graphs=0)
    gc.freeze()


def count_graph(graph, inputs):
    state["graphs"] += 1
    return graph.forward


def generate(prompt):
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        result = state["pipeline"].forward(prompt)
    return {"result": result, "graphs": state["graphs"], "observed": "backport" in torch.nn.Module.__call__.__module__}


def in_fork(prompt):
    """A worker that lives only for this request, and ends without any exit handler."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(generate, prompt).result()


def answer(path, fields):
    if not state:
        state["worker"] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=load)
    if path == "/nothing":
        return 200, {"torch": "torch" in sys.modules}
    if path == "/v1/videos":
        state["job"] = state["worker"].submit(generate, fields["prompt"])
    if path.startswith("/v1/videos"):
        return 200, {"id": "1", "status": "completed" if state["job"].done() and path != "/v1/videos" else "queued"}
    return 200, state["worker"].submit(in_fork if path == "/fork" else generate, fields["prompt"]).result()
