"""Runs a real Gitea in a network namespace of its own, and relays a port on loopback to its socket.

usage: gitea_server.py GITEA LOCK_FILE

It prints one line of JSON with the URL and each account's token, and stops once nobody holds a lock on the file.
"""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests

ADMIN, OTHERS = "release-manager", ("ann", "bob", "stranger")
PASSWORD = "only-for-these-tests"
_NOBODY = 65534
_SETTINGS = """
WORK_PATH = {folder}
[server]
PROTOCOL = http+unix
HTTP_ADDR = {folder}/socket
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


@contextmanager
def shared_server(program, folder):
    """Yields what the server printed. All of pytest's workers share one, which lives while any of them uses it."""
    users, facts, log = folder / "gitea-users", folder / "gitea.json", folder / "gitea.log"
    with users.open("a") as using:
        fcntl.flock(using, fcntl.LOCK_SH)
        with facts.open("a") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if not _answers(facts.read_text()):
                with log.open("w") as errors:
                    command, env = [sys.executable, __file__, program, users], {"PATH": os.environ["PATH"]}
                    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=env)
                facts.write_bytes(server.stdout.readline())
                assert facts.read_text(), log.read_text()
        yield json.loads(facts.read_text())


def _answers(facts):
    with socket.socket() as probe:
        return bool(facts) and probe.connect_ex(("127.0.0.1", urlsplit(json.loads(facts)["url"]).port)) == 0


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def relay(client, path):
    with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.connect(path)
        threading.Thread(target=copy, args=(client, server), daemon=True).start()
        copy(server, client)


def accept(listener, path):
    with suppress(OSError):
        while True:
            threading.Thread(target=relay, args=(listener.accept()[0], path), daemon=True).start()


def make_accounts(url):
    def post(login, path, **fields):
        reply = requests.post(f"{url}/api/v1/{path}", json=fields, auth=(login, PASSWORD))
        reply.raise_for_status()
        return reply.json()

    for login in OTHERS:
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        post(ADMIN, "admin/users", **account, must_change_password=False)
    return {
        login: post(login, f"users/{login}/tokens", name="all", scopes=["all"])["sha1"] for login in (ADMIN, *OTHERS)
    }


def serve(program, lock_file, folder):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, url=url))
    user = ["--map-current-user"]
    if os.geteuid() == 0:  # Gitea refuses to run as root, and another user may not reach the program where it is.
        user, program = [f"--setuid={_NOBODY}", f"--setgid={_NOBODY}"], shutil.copy(program, folder)
        for path in (folder, folder / "app.ini"):
            os.chown(path, _NOBODY, _NOBODY)
    gitea = ["unshare", "--net", *user, program, "--config", str(folder / "app.ini")]
    options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder)}, "stdout": sys.stderr}
    server = subprocess.Popen([*gitea, "web"], **options)
    try:
        while not (folder / "socket").exists():
            assert server.poll() is None, "Gitea did not start."
            time.sleep(0.1)
        threading.Thread(target=accept, args=(listener, str(folder / "socket")), daemon=True).start()
        account = ["--username", ADMIN, "--email", "release@example.com", "--password", PASSWORD]
        subprocess.run([*gitea, "admin", "user", "create", "--admin", *account], check=True, **options)
        os.write(1, json.dumps({"url": url, "tokens": make_accounts(url)}).encode() + b"\n")
        fcntl.flock(lock_file, fcntl.LOCK_EX)
    finally:
        listener.shutdown(socket.SHUT_RDWR)
        server.kill()
        server.wait()


if __name__ == "__main__":
    # A socket's path must be short.
    with open(sys.argv[2]) as lock, tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temporary:
        serve(sys.argv[1], lock, Path(temporary))
