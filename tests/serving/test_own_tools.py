"""The user's own commands and tests, as clients of each side's server."""

import pytest

pytestmark = pytest.mark.slow

OK, BAD = "return 200, {}", "return 500, {}"
CALL = "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1] + '/work')\n"
TESTS = """\
import os, urllib.request

def test_work():
    urllib.request.urlopen(os.environ["URL"] + "/work")

def test_old():
    raise ValueError(f"{os.environ['URL']} said {urllib.request.urlopen(os.environ['URL'] + '/old').status}")
"""
FILES = {"call.py": CALL, "test_api.py": TESTS}
COMMAND = '[check.smoke]\nkind = "command"\nserver = "s"\nrun = "python call.py {url}"\n'
PYTEST = '[check.e2e]\nkind = "pytest"\nserver = "s"\nenv.URL = "http://127.0.0.1:{port}"\n'
JUNIT = """\
[check.xml]
kind = "junit"
server = "s"
run = "URL={url} python -m pytest -k work --junitxml=out.xml"
results = "out.xml"
"""


def verdicts(result):
    return {each["id"]: each["verdict"] for each in result.json["findings"] if each["check"] != "compatibility"}


def test_every_kind_shares_one_start_of_each_side(service):
    broken = "return (500 if path == '/work' else 200), {}"

    result = service.compare(OK, broken, COMMAND + PYTEST + JUNIT, files=FILES, expect=1)

    assert result.findings("smoke")["smoke"]["verdict"] == "regressed"
    assert [each["verdict"] for each in result.findings("xml").values()] == ["regressed"]
    assert result.findings("e2e")["test_api.py::test_work"]["verdict"] == "regressed"
    assert result.findings("e2e")["test_api.py::test_old"]["verdict"] == "preexisting"  # though the ports differ
    assert service.starts == 2


@pytest.mark.parametrize(
    ("check", "path", "code"), [(COMMAND, "/work", 0), (COMMAND, "/old", 4), (PYTEST, "/work", 0), (PYTEST, "/old", 4)]
)
def test_the_lines_that_a_passing_client_runs_in_the_server_count(service, check, path, code):
    rules = "if path == '{}':\n    return 200, {{'n': {}}}\nreturn 200, {{}}"

    result = service.compare(rules.format(path, 1), rules.format(path, 2), check, files=FILES, expect=code)

    assert {"passed"} <= set(verdicts(result).values())


@pytest.mark.parametrize(
    ("base", "check", "verdict"),
    [
        (OK, COMMAND.replace("{url}", "{url} || true"), "regressed"),
        ("os._exit(3)", COMMAND, "not-run"),
        ("os._exit(3)", PYTEST, "not-run"),
    ],
)
def test_a_crash_is_neither_old_nor_a_pass(service, base, check, verdict):
    result = service.compare(base, "os._exit(3)", check, files=FILES, expect=4 if verdict == "not-run" else 1)

    assert verdicts(result)["(server s)"] == verdict
    assert not {"passed", "preexisting"} & set(verdicts(result).values())
    assert "server s exited with 3 while the check ran" in result.out


def test_a_server_that_does_not_start_on_head_has_regressed(service):
    result = service.compare(OK, OK, COMMAND, top="raise SystemExit('no weights')", files=FILES, expect=1)

    assert verdicts(result)["(server s)"] == "regressed"


def test_the_files_that_a_server_wrote_stay_while_it_runs(service):
    rules = "return 200, open('state').read()"
    files = FILES | {"server.py": "open('state', 'w').close()\n" + service.source}

    service.compare(rules, rules, COMMAND + COMMAND.replace("smoke", "again"), files=files, expect=0)


def test_a_command_must_be_told_the_address(service):
    service.prepare(OK, OK, COMMAND.replace("{url}", "${url}"))

    assert "write {url} or {port}" in service.repo.backport("validate", "--base", "HEAD^", expect=2).err


BENCH = """\
import json, socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
connection.sendall(b"GET /work HTTP/1.0\\r\\n\\r\\n")
figures = json.loads(connection.makefile().readlines()[-1])
usual = {"num_prompts": 6, "completed": 6, "request_throughput": 50, "median_ttft_ms": 20}
json.dump(usual | figures, open("b.json", "w"))
"""
PERF = """\
[check.bench]
kind = "perf"
server = "s"
run = "python -S bench.py {port}"
results = "b.json"
warm-up = 0
"""


@pytest.mark.parametrize(
    ("figures", "settings", "code", "said"),
    [
        ({"request_throughput": 25}, "", 1, "request throughput 2.0 times worse"),
        ({"request_throughput": 25}, "metric.json = 'request_throughput'", 1, "2.0 times worse"),
        ({"request_throughput": 100, "median_ttft_ms": 10}, "", 0, "time to first token 2.0 times faster"),
        ({"completed": 4}, "", 1, "On head only: 2 of 6 requests failed."),
    ],
)
def test_a_benchmark_is_judged_by_its_results(service, figures, settings, code, said):
    result = service.compare(OK, f"return 200, {figures}", PERF + settings, files={"bench.py": BENCH}, expect=code)

    finding = result.findings("bench")["bench"]
    assert said in finding["detail"]
    assert ("GET /work" in finding["output"]) == ("completed" in figures)  # The server's log may say why.


def test_a_benchmark_that_writes_nothing_is_not_judged_by_an_old_file(service):
    files = {"bench.py": "", "b.json": '{"completed": 6, "request_throughput": 50}'}

    result = service.compare(OK, OK, PERF, files=files, expect=4)

    assert "The command wrote no b.json" in result.findings("bench")["bench"]["detail"]


QUESTIONS = "\ufeff" + "".join(f'{{"question": "{n} + 1?", "answer": "So #### {n + 1}"}}\r\n' for n in range(30))
ASK = """\
[check.q]
kind = "accuracy"
server = "s"
endpoint = "/v1/chat/completions"
questions = "q.jsonl"
max-drop = "20%"
"""
ADD = """\
n = int(fields["messages"][0]["content"].split()[0])
return {}, {{"choices": [{{"message": {{"content": f"{{n}} + 1 is {{{}}}."}}}}]}}
"""


@pytest.mark.parametrize(
    ("head", "code", "said"),
    [
        (ADD.format(200, "1 + n"), 0, "100.0% → 100.0% on 30 samples"),
        (ADD.format(200, "n + n % 2"), 1, "q.jsonl:1: 1 → 0  0 + 1?\n  base: 0 + 1 is 1.\n  head: 0 + 1 is 0."),
        (ADD.format("500 if n == 7 else 200", "n + 1"), 1, "Question q.jsonl:8: Failed with 500"),
    ],
)
def test_questions_are_put_to_both_sides(service, head, code, said):
    result = service.compare(ADD.format(200, "n + 1"), head, ASK, files={"q.jsonl": QUESTIONS}, expect=code)

    finding = result.findings("q")["q"]
    assert said in finding["detail"] + finding["output"]
