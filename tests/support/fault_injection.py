"""Ends a real backport process at a chosen moment.

Moments are counted in the events that git traces, which come in the same order however busy the machine is.
"""

import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from support.processes import BACKPORT, wait_until

SIGNALS = {
    "kill": lambda pid: os.kill(pid, signal.SIGKILL),
    "kill with git": lambda pid: os.killpg(pid, signal.SIGKILL),
    "ctrl-c": lambda pid: os.killpg(pid, signal.SIGINT),
}
FULL_DISK = "full disk"
_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
# The project lies on a small file system while the command runs, and is copied out afterwards.
_ON_SMALL_DISK = """
project=$PWD; cd ..; cp -a "$project" outside
mount -t tmpfs -o size=4m small "$project" && cp -a outside/. "$project" && rm -rf outside && cd "$project" || exit 99
GIT_TRACE2_EVENT= git update-index -q --refresh
"$@"; code=$?
cp -a "$project" ../outside; exit $code
"""
_EVENTS = (b'{"event":"start"', b'{"event":"region_', b'{"event":"child_', b'{"event":"exit"')


class Moment(NamedTuple):
    event: int
    delay: float = 0.0


class Ending(NamedTuple):
    code: int
    said: str
    times: list[float]  # of each event, and of the end
    struck: bool


def can_mount(folder):
    command = [*_OWN_MOUNTS, "mount", "-t", "tmpfs", "small", folder]
    return bool(shutil.which("unshare")) and not subprocess.run(command, capture_output=True).returncode


def random_moment(generator, times):
    """Two in three are at an event. The rest are spread over time, to meet servers and requests too."""
    if generator.random() < 2 / 3:
        return Moment(generator.randrange(len(times) - 1))
    when = generator.uniform(times[0], times[-1])
    event = sum(each <= when for each in times) - 1
    return Moment(event, when - times[event])


def run_struck(repo, arguments, blow=None, moment=None):
    """Returns once the command and its git are gone, as they are by the time that a person has typed the next."""
    folder = repo.path.parent
    trace, log = folder / "trace", folder / "said"
    trace.unlink(missing_ok=True)
    os.mkfifo(trace)
    small_disk = [*_OWN_MOUNTS, "sh", "-c", _ON_SMALL_DISK, "sh"] if blow == FULL_DISK else []
    with trace.open("r+b", buffering=0) as events, log.open("wb") as output:
        process = subprocess.Popen(
            [*small_disk, *BACKPORT, *map(str, arguments)],
            cwd=repo.path,
            env=os.environ | {"GIT_TRACE2_EVENT": str(trace)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        )
        times, struck = [], False
        while process.poll() is None:
            due = times[moment.event] + moment.delay if moment and not struck and len(times) > moment.event else None
            if due and due <= time.monotonic():
                struck = True
                _fill(process.pid, repo.path) if small_disk else SIGNALS[blow](process.pid)
            else:
                times += _read(events, min(max(due - time.monotonic(), 0), 0.05) if due else 0.05)
        times.append(time.monotonic())
        wait_until(lambda: not _read(events, 0) and not _group_lives(process.pid))
    if small_disk:
        shutil.rmtree(repo.path)
        (folder / "outside").rename(repo.path)
        (repo.path / "filler").unlink(missing_ok=True)
        repo.git("status")
    return Ending(process.returncode, log.read_text(), times, struck)


def processes_in(folder):
    """Those that work below the folder, even if it has been removed."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(f"{folder}/") and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _read(events, seconds):
    text = events.read(2**16) if select.select([events], [], [], seconds)[0] else b""
    return [time.monotonic()] * sum(map(text.count, _EVENTS))


def _fill(pid, project):
    with suppress(OSError), open(f"/proc/{pid}/root{project}/filler", "wb", buffering=0) as filler:
        filler.write(bytes(4 * 2**20))


def _group_lives(group):
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False
