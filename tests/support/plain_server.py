"""A server with no model in it, for the mechanics of requests. Tests copy it into a project beside a `rules.py`."""

import email
import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import rules


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        encoding = self.headers.get_content_type()
        fields = dict(parse_qsl(body.decode())) if "urlencoded" in encoding else {}
        if encoding == "application/json":
            fields = json.loads(body)
        elif encoding == "multipart/form-data":
            for part in email.message_from_bytes(
                f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body
            ).get_payload():
                name, content = part.get_param("name", header="Content-Disposition"), part.get_payload(decode=True)
                fields[name] = [*fields.get(name, ()), len(content)] if part.get_filename() else content.decode()
        if self.path == "/health":
            status, content = (200 if time.monotonic() > READY_AT else 503), b""
        else:
            status, content = rules.answer(self.path, fields | {"encoding": encoding})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_POST = do_GET  # noqa: N815


if __name__ == "__main__":
    # Like a real engine, it has a worker that leaves the process group and forgets its environment.
    worker = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={})
    with open(os.environ["PIDS"], "a") as pids:
        pids.write(f"{os.getpid()} {worker.pid}\n")
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    READY_AT = time.monotonic() + getattr(rules, "WARM_UP", 0)
    server.serve_forever()
