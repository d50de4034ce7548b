"""OpenAI-style image and video routes. Usage: python -m studio.server PORT"""

import base64
import email
import io
import json
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import av
import numpy
from PIL import Image

from .generation import SIDE, Images, Videos

images, videos = Images(), Videos()
worker = ThreadPoolExecutor(1)
jobs: list[Future[bytes]] = []


def pixels(array: Any) -> Any:
    return numpy.ascontiguousarray(numpy.round(array * 255).astype("uint8"))


def make_image(inputs: dict[str, Any]) -> dict[str, Any]:
    file = io.BytesIO()
    Image.fromarray(pixels(images(**inputs)["images"])).save(file, "PNG")
    return {"data": [{"b64_json": base64.b64encode(file.getvalue()).decode()}]}


def make_video(inputs: dict[str, Any]) -> bytes:
    frames, file = pixels(videos(**inputs)["frames"]), io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=16, width=SIDE, height=SIDE, options={"crf": "10"})
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not self.path.startswith("/v1/videos/"):
            return self.reply(200 if self.path == "/health" else 404, {})
        number, _, part = self.path.removeprefix("/v1/videos/").partition("/")
        job = jobs[int(number)]
        if not job.done():
            return self.reply(200, {"id": number, "status": "in_progress"})
        if job.exception():
            return self.reply(200, {"id": number, "status": "failed", "error": {"message": str(job.exception())}})
        return self.reply(200, job.result() if part == "content" else {"id": number, "status": "completed"})

    def do_POST(self) -> None:
        inputs = self.read_inputs()
        inputs.pop("size", None)  # The models have only one.
        if self.path not in ("/v1/images/generations", "/v1/images/edits", "/v1/videos"):
            return self.reply(404, {})
        if "prompt" not in inputs:
            return self.reply(400, {"error": {"message": "The prompt is missing."}})
        if self.path == "/v1/videos":
            jobs.append(worker.submit(make_video, inputs))
            return self.reply(200, {"id": str(len(jobs) - 1), "status": "queued"})
        try:
            return self.reply(200, make_image(inputs))
        except Exception as error:
            return self.reply(500, {"error": {"message": str(error)}})

    def read_inputs(self) -> dict[str, Any]:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers.get_content_type() == "application/json":
            return dict(json.loads(body))
        inputs: dict[str, Any] = {}
        form: Any = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        for part in form.get_payload():
            name, content = part.get_param("name", header="Content-Disposition"), part.get_payload(decode=True)
            if name == "image":
                inputs.setdefault(name, []).append(Image.open(io.BytesIO(content)))
            else:
                inputs[name] = int(content) if name == "seed" else content.decode()
        return inputs

    def reply(self, status: int, content: bytes | dict[str, Any]) -> None:
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "video/mp4" if isinstance(content, bytes) else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
