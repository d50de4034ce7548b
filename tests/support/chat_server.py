"""A small OpenAI-style server whose model is a hash. Tests copy it into a project, and plant faults in its text."""

import json
import os
import random
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LIMIT = 300
WORDS = ["a", "white", "rabbit", "sits", "in", "green", "grass", "on", "old", "hill"]
FIELDS = ["messages", "model", "max_tokens", "temperature", "seed", "stream", "stop", "user"]
BODY = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Chat"}}}}}
DESCRIPTION = {
    "paths": {"/v1/chat/completions": {"post": BODY}, "/v1/embeddings": {"post": {}}, "/version": {"get": {}}},
    "components": {"schemas": {"Chat": {"properties": {name: {} for name in FIELDS}, "required": ["messages"]}}},
}
READY_AT = time.monotonic() + 0


def generate(sent):
    temperature = sent.get("temperature", 0.7)
    chance = random.Random(str([sent["messages"], temperature, temperature and sent.get("seed", random.random())]))
    return [f" {chance.choice(WORDS)}" for _ in range(sent.get("max_tokens", 50))]


class Handler(BaseHTTPRequestHandler):
    def send(self, status, body=None, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        pages = {"/openapi.json": DESCRIPTION, "/v1/models": {"data": [{"id": "tiny", "created": int(time.time())}]}}
        if time.monotonic() < READY_AT:
            return self.send(503)
        return self.send(200 if self.path in pages else 404, pages.get(self.path))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if time.monotonic() < READY_AT:
            return self.send(503)
        if self.path not in DESCRIPTION["paths"]:
            return self.send(404, {"detail": "Not Found"})
        sent = json.loads(body)
        if self.path == "/v1/embeddings" and "input" in sent:
            return self.send(200, {"data": [{"embedding": [0.25, len(sent["input"]) / 7]}]})
        if (
            "messages" not in sent
            or not set(sent) <= set(FIELDS)
            or not isinstance(sent["messages"][-1]["content"], str)
        ):
            return self.send(400, {"error": {"message": "Bad fields."}})
        if len(sent["messages"][-1]["content"].split()) > LIMIT:
            return self.send(400, {"error": {"message": f"The prompt is too long: at most {LIMIT} tokens."}})
        return self.chat(sent, generate(sent))

    def chat(self, sent, words):
        common = {"id": uuid.uuid4().hex, "created": int(time.time()), "model": "tiny"}
        if not sent.get("stream"):
            choice = {"index": 0, "message": {"content": "".join(words)}, "finish_reason": "length"}
            return self.send(200, common | {"choices": [choice], "usage": {"total_tokens": len(words)}})
        self.send(200, kind="text/event-stream")
        for delta, end in [*(({"content": word}, None) for word in words), ({}, "length")]:
            chunk = common | {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n")


if __name__ == "__main__":
    with open(os.environ["PIDS"], "a") as pids:
        pids.write(f"{os.getpid()}\n")
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
