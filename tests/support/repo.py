"""A real git repository, and the command run inside it."""

import contextlib
import io
import json
import os
import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from textwrap import dedent

from backport.cli.main import run

RELEASE = "release/1.0"
_moments = count(1_700_000_000, 60)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def states(self):
        return [(pick["pr"], pick["state"]) for pick in self.json["picks"]]

    def findings(self, check):
        return {finding["id"]: finding for finding in self.json["findings"] if finding["check"] == check}

    def verdicts(self, check):
        return {name.rpartition("::")[2]: finding["verdict"] for name, finding in self.findings(check).items()}


class Repo:
    def __init__(self, path: Path):
        self.path = path

    @classmethod
    def create(cls, path):
        path.mkdir()
        repo = cls(path)
        repo.git("init", "--initial-branch=main")
        return repo

    def git(self, *arguments, check=True, env=None):
        moment = f"{next(_moments)} +0000"
        env = os.environ | {"GIT_AUTHOR_DATE": moment, "GIT_COMMITTER_DATE": moment, "GIT_EDITOR": "true"} | (env or {})
        done = subprocess.run(["git", *arguments], cwd=self.path, env=env, capture_output=True, check=False)
        assert not (check and done.returncode), done.stderr.decode()
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        """A file whose text is None is removed."""
        for name, text in files.items():
            file = self.path / name
            if text is None:
                file.unlink()
                continue
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())

    def read(self, name):
        return (self.path / name).read_text()

    def stage(self, files):
        self.write(files)
        self.git("--literal-pathspecs", "add", "--force", "--", *files)

    def commit(self, message, files, on=None, author="Contributor <contributor@example.com>"):
        """With `on`, commits to that branch and comes back."""
        if on:
            self.git("switch", on)
        self.stage(files)
        self.git("commit", "--cleanup=whitespace", f"--author={author}", "--message", message)
        commit = self.head
        if on:
            self.git("checkout", "-")
        return commit

    def hook(self, name, script):
        file = self.path / ".git/hooks" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        return file

    def clone(self, name, *options):
        self.git("clone", *options, f"file://{self.path}", str(self.path.parent / name))
        return Repo(self.path.parent / name)

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    @property
    def branch(self):
        return self.git("branch", "--show-current")

    def snapshot(self):
        return self.git("for-each-ref"), self.git("status", "--porcelain", "--branch"), self.git("diff", "HEAD")

    def backport(self, *arguments, expect=None, cwd="."):
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
        with contextlib.chdir(self.path / cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run([str(argument) for argument in arguments])
        result = Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
        if code == 70 and expect != 70:
            raise AssertionError(Path(result.err.split()[-1].rstrip(".")).read_text())
        assert expect in (None, code), f"exit {code}\n{result.out}\n{result.err}"
        return result

    def pick(self, *arguments, expect=0):
        return self.backport("cherry-pick", *arguments, "--onto", RELEASE, "--json", expect=expect)

    def go_on(self, *arguments, expect=0):
        return self.backport("cherry-pick", *(arguments or ["--continue"]), "--json", expect=expect)

    def status(self):
        return self.backport("status", "--json", expect=0)

    def compare(self, base, head, config=None, *, expect):
        """Commits two sets of files, and validates the second against the first."""
        if base:
            self.commit("Base", base)
        self.commit("Head", head)
        if config:
            self.write({"backport.toml": config})
        return self.validate("--base", "HEAD^", expect=expect)

    def validate(self, *arguments, expect):
        return self.backport("validate", *arguments, "--json", expect=expect)
