"""Starting, sharing and ending servers. Every comparison also asserts that no process is left."""

import os
import re
import signal
import subprocess
import sys

import pytest

from support.processes import BACKPORT, wait_until

pytestmark = pytest.mark.slow

OK = "return 200, {}"


def checks(*paths, more=""):
    return "".join(f'[check.{path}]\nkind = "http"\nserver = "s"\nendpoint = "/{path}"\n{more}\n' for path in paths)


def test_a_server_starts_once_for_each_side_that_is_needed(service):
    between = '[check.other]\nkind = "command"\nrun = "true"\n'

    result = service.compare(OK, "return 500, {}", checks("a", "b") + between + checks("c"), expect=1)

    assert [finding["verdict"] for finding in result.json["findings"]] == [
        "regressed",
        "regressed",
        "passed",
        "regressed",
    ]
    assert service.starts == 2


def test_verbose_names_each_start_and_its_log(service):
    service.prepare(OK, "return 500, {}", checks("a"))

    log = service.repo.backport("validate", "--base", "HEAD^", "--verbose", expect=1).err

    assert re.findall(r"starting server s on (\w+), with its log in \S+/output.log", log) == ["head", "base"]


def test_base_is_not_started_when_head_passes_and_head_is_waited_for(service):
    service.compare(
        OK,
        "return (200 if time.monotonic() > LOADED + 1 else 500), {}",
        checks("a", "b"),
        top="WARM_UP = 1\nLOADED = time.monotonic()",
        expect=0,
    )

    assert service.starts == 1


def test_a_server_that_exits_early_fails_at_once_with_its_log(service):
    result = service.compare(OK, None, checks("a", "b"), top="raise SystemExit('no weights')", expect=1)

    (finding,) = result.findings("b").values()
    assert (finding["verdict"], finding["output"]) == ("regressed", "no weights")
    assert finding["detail"] == "server s exited with 1 before it was ready: no weights"
    assert result.err.count("server s: running on head") == 1


def test_a_server_that_starts_on_neither_side_is_not_run(service):
    service.prepare(OK, None, checks("a"))
    service.repo.write({"backport.toml": service.repo.read("backport.toml").replace("python server", "no-such server")})

    service.repo.backport("validate", "--base", "HEAD^", expect=4)


def test_another_process_on_the_port_is_not_taken_for_the_server(service, tmp_path):
    port = tmp_path / "port"
    os.mkfifo(port)
    slow = f"print(os.environ['PORT'], file=open('{port}', 'w'), flush=True)\ntime.sleep(600)"
    service.prepare(OK, None, checks("a"), top=slow)
    service.repo.write({"backport.toml": service.repo.read("backport.toml").replace("/health", "/"), "a": ""})
    serve = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $(head -1 {port})"

    with subprocess.Popen(serve, shell=True, cwd=service.repo.path) as other:
        try:
            result = service.repo.validate("--base", "HEAD^", expect=4)
        finally:
            other.kill()

    assert f"({other.pid}), listens on the port" in result.findings("a")["(server s)"]["detail"]


def test_a_server_that_is_never_ready(service):
    result = service.compare(OK, None, 'ready-timeout = "3s"\n' + checks("a"), top="WARM_UP = 600", expect=1)

    assert "was not ready after 3 s" in result.findings("a")["(server s)"]["detail"]


@pytest.mark.parametrize(
    ("fault", "detail"), [("os._exit(9)", "server s exited with 9"), ("time.sleep(600)", "no result")]
)
def test_a_crash_or_a_hang_is_charged_to_its_own_check(service, fault, detail):
    head = f"if path == '/a':\n    time.sleep(1.5)\n    {fault}\n{OK}"

    result = service.compare(OK, head, checks("a", "b", more='timeout = "4s"'), expect=1)

    assert result.verdicts("a") | result.verdicts("b") == {"a": "regressed", "b": "passed"}
    assert detail in result.findings("a")["a"]["detail"]


def test_an_interrupt_leaves_no_process(service, tmp_path):
    service.prepare(OK, f"open('{tmp_path}/asked', 'w').close()\ntime.sleep(600)", checks("a"))
    with subprocess.Popen(
        [*BACKPORT, "validate", "--base", "HEAD^"],
        cwd=service.repo.path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until((tmp_path / "asked").exists)
        process.send_signal(signal.SIGINT)

    assert (process.returncode, service.starts, service.survivors) == (130, 1, [])


def test_a_server_that_imports_the_checkouts_code_is_not_compared(service):
    top = f"import sys\nsys.path.insert(0, {str(service.repo.path)!r})\nimport app"

    result = service.compare(OK, None, checks("a"), top=top, files={"app/__init__.py": ""}, expect=4)

    assert "not from its own tree" in result.findings("a")["(head)"]["detail"]
