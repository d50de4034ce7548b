"""A chat server whose tokens take a known time. Tests copy it into a project, and plant faults in its text."""

import asyncio
import json
import sys

FIRST, EACH, TOKENS = 0.03, 0.01, 8
KEPT = []
LOCK = asyncio.Lock()
OPEN = set()


def event(delta, end=None):
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


async def stream(writer, tokens):
    writer.write(event({"role": "assistant", "content": ""}))
    for number in range(tokens):
        await asyncio.sleep(EACH if number else FIRST)
        writer.write(event({"content": " word"}))
    writer.write(event({}, "length") + b"data: [DONE]\n\n")


async def answer(path, sent, writer):
    status, body = "200 OK", {"choices": [{"index": 0, "message": {"content": " word"}, "finish_reason": "length"}]}
    if path in ("/health", "/v1/models"):
        body = {"data": [{"id": "tiny"}]}
    elif path != "/v1/chat/completions":
        status, body = "404 Not Found", {}
    elif "messages" not in sent:
        status, body = "400 Bad Request", {"error": {"message": "No messages."}}
    elif sent.get("stream"):
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        await stream(writer, sent.get("max_tokens", TOKENS))
        return
    writer.write(f"HTTP/1.0 {status}\r\nContent-Type: application/json\r\n\r\n{json.dumps(body)}".encode())


async def handle(reader, writer):
    if first := await reader.readline():
        length = 0
        while line := (await reader.readline()).strip().lower():
            length = int(line.partition(b":")[2]) if line.startswith(b"content-length") else length
        sent = json.loads(await reader.readexactly(length) or "{}")
        OPEN.add(writer)
        await answer(first.split()[1].decode(), sent, writer)
        OPEN.remove(writer)
    writer.close()


async def main():
    server = await asyncio.start_server(handle, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
