"""Plants a fault in a copy of the real `transformers serve`, and prints the verdict and the time of each validation.

Every trial is a whole `backport validate` in a network namespace that has only loopback. The server runs with
--continuous-batching, because without it, it serves one request at a time and a lock would change nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from backport_validators.services.huggingface import fetch
from serving.test_transformers_serve import MODEL, QUIET, source_of_the_server  # type: ignore[import-not-found]
from support.loopback_only import ISOLATED  # type: ignore[import-not-found]

CHAT = "copied/serving/chat_completion.py"
STREAM = '        return EventStream(sse_gen(), media_type="text/event-stream")\n'
VALIDATE = "        self._validate_request(body)\n"
BUFFERED = """\
        async def buffered():
            yield "".join([chunk async for chunk in sse_gen()])

        return EventStream(buffered(), media_type="text/event-stream")
"""
LOCKED = """\
        async def locked():
            try:
                async for chunk in sse_gen():
                    yield chunk
            finally:
                self.lock.release()

        return EventStream(locked(), media_type="text/event-stream")
"""
START = "            return self._streaming("
LOCK = '            import asyncio\n\n            await vars(self).setdefault("lock", asyncio.Lock()).acquire()\n'
FAULTS = {
    "none": [(VALIDATE, f"        body = dict(body)\n{VALIDATE}")],
    "buffer": [(STREAM, BUFFERED)],
    "lock": [(STREAM, LOCKED), (START, LOCK + START)],
    "leak": [(VALIDATE, f'        vars(self).setdefault("kept", []).append(b"x" * 2**20)\n{VALIDATE}')],
    "field": [("                usage=usage,\n", "                usage=None,\n")],
}
SERVER = "python main.py {model} --host 127.0.0.1 --port {{port}} --device cpu"
BATCHING = " --continuous-batching --cb-block-size 32 --cb-num-blocks 64 --cb-max-batch-tokens 256"
CHECKS = {
    "chat": 'kind = "serving"\nroutes = ["chat"]\nlimits = false\n',
    "perf": """\
kind = "perf"
request.endpoint = "/v1/chat/completions"
request.json = { stream = true, max_tokens = 8, temperature = 0, messages = [{ role = "user", content = "Hi" }] }
concurrency = [1, 8]
max-slowdown = "25%"
""",
}


def make_repository(folder: Path, fault: str) -> None:
    files = source_of_the_server()
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    for subject, edits in ("Base", []), ("Head", FAULTS[fault]):
        for old, new in edits:
            if old not in files[CHAT]:
                sys.exit(f"This version of transformers lacks the line that the fault replaces: {old.strip()}")
            files[CHAT] = files[CHAT].replace(old, new, 1)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        author = ["-c", "user.name=Trial", "-c", "user.email=trial@example.com"]
        for command in ["add", "."], [*author, "commit", "--quiet", "-m", subject]:
            subprocess.run(["git", *command], cwd=folder, check=True)


def trial(fault: str, check: str, server: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        make_repository(folder := Path(name), fault)
        command = [*ISOLATED, sys.executable, "-m", "backport", "validate", "--base", "HEAD^", "--json"]
        if check == "serve":
            command += ["--serve", server]
        else:
            tables = f'[server.api]\nrun = {json.dumps(server)}\n[check.{check}]\nserver = "api"\n{CHECKS[check]}'
            (folder / "backport.toml").write_text(tables)
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=os.environ | QUIET, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 4):
        sys.exit(done.stdout + done.stderr)
    run = json.loads(done.stdout)
    print(f"{fault}: {run['verdict']}, exit {done.returncode}, in {time.monotonic() - began:.0f} s")
    for finding in run["findings"]:
        is_notable = finding["warning"] or finding["verdict"] not in ("passed", "skipped")
        if is_notable or finding["id"].endswith(("load", "perf")):
            print(f"  {finding['verdict']} {finding['id']}: {finding['detail']}", flush=True)
    return str(run["verdict"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="+", choices=FAULTS)
    parser.add_argument("--trials", type=int, default=1)
    checks = "plain --serve; the same with only the chat route and no search for limits; or a `perf` check"
    parser.add_argument("--check", choices=["serve", *CHECKS], default="serve", help=checks)
    parser.add_argument("--no-batching", action="store_true", help="run the server without --continuous-batching")
    options = parser.parse_args()
    server = SERVER.format(model=fetch(MODEL, os.environ).path) + ("" if options.no_batching else BATCHING)
    for fault in options.faults:
        verdicts = Counter(trial(fault, options.check, server) for _ in range(options.trials))
        print(f"{fault}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main()
