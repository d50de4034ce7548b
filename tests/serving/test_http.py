import json

import pytest

pytestmark = pytest.mark.slow

ECHO = "return 200, fields"
JOB = """\
if path == "/jobs":
    answer.polls = 0
    return 202, {{"id": "a b", "status": "queued"}}
if path == "/jobs/a%20b/content":
    return 200, base64.b64decode(picture()["data"][0]["b64_json"])
answer.polls += 1
return (200, {{"status": "in_progress"}}) if answer.polls < 3 else {}
"""
DONE = JOB.format('(200, {"status": "completed"})')


def check(request='{ endpoint = "/a" }', expect="{}", name="c"):
    return f'[check.{name}]\nkind = "http"\nserver = "s"\nrequest = {request}\nexpect = {expect}\n'


def test_json_form_and_multipart(service):
    checks = [
        check(
            '{ endpoint = "/a", json = { n = 1, a = { b = ["x"] } } }', '{ json = { n = 1, "a.b.0" = "x" } }', "json"
        ),
        check(
            '{ endpoint = "/a", form = { n = 1, on = true } }',
            '{ body = "urlencoded", json = { n = "1", on = "true" } }',
            "form",
        ),
        check('{ endpoint = "/v1/videos", form = { n = 1 } }', '{ json.encoding = "multipart/form-data" }', "route"),
        check('{ endpoint = "/a", files = { f = ["note.txt", "note.txt"] } }', "{ json.f = [6, 6] }", "files"),
    ]

    result = service.compare(ECHO, None, "".join(checks), files={"note.txt": "hello\n"}, expect=0)

    assert [finding["verdict"] for finding in result.json["findings"]] == ["passed"] * 4
    assert result.findings("json")["json"]["output"].startswith('POST /a {"n": 1, "a": {"b": ["x"]}}\n→ 200 {"n": 1')


def test_each_expectation_passes_right_code_and_catches_its_fault(service):
    base = "print('loaded model')\nreturn 200, picture() | {'model': 'tiny'}"
    head = (
        "print('Failed to download')\nreply = picture(size=(16, 32), mode='L')\nreturn 201, {'data': reply['data'] * 2}"
    )
    expectations = {
        "status = 200": "Status 201, not 200",
        'body = "tiny"': "The body does not match 'tiny'",
        'json.model = "tiny"': "model is absent, not tiny",
        "count = 1": "The reply has 2 media, not 1",
        'size = "32x32"': "Its size is 16x32, not 32x32",
        'mode = "RGB"': "Its mode is L, not RGB",
        'log = "loaded \\\\w+"': "No log line matches 'loaded \\w+'",
        'no_log = "Failed"': "The log has: Failed to download",
    }
    checks = "".join(check(expect=f"{{ {expect} }}", name=f"c{index}") for index, expect in enumerate(expectations))

    findings = service.compare(base, head, checks, expect=1).json["findings"]

    assert [(finding["verdict"], finding["detail"]) for finding in findings] == [
        ("regressed", detail) for detail in expectations.values()
    ]


def test_only_the_log_of_that_request_counts(service):
    checks = check('{ endpoint = "/one" }', name="first") + check(
        '{ endpoint = "/two" }', '{ log = "two", no-log = "one" }'
    )

    service.compare("print(path)\nreturn 200, {}", None, checks, expect=0)


def test_base_is_asked_what_head_was_before_a_log_is_compared(service):
    rules = "answer.loaded = getattr(answer, 'loaded', None) or print('loading') or True\nreturn 200, {}"
    checks = check(name="first") + check(expect='{ no-log = "loading" }') + "proves = 1\n"

    assert service.compare(rules, None, checks, expect=0).verdicts("c") == {"c": "passed"}


def test_so_it_is_when_one_line_of_a_replay_reads_the_log(service):
    rules = "answer.loaded = getattr(answer, 'loaded', None) or print('loading') or True\n{}return 200, {{}}"
    lines = '{"n": 1}\n{"n": 2, "name": "second", "expect": {"no-log": "loading"}}\n'
    checks = check() + 'requests = "r.jsonl"'

    result = service.compare(
        rules.format(""), rules.format("print('loading')\n"), checks, files={"r.jsonl": lines}, expect=1
    )

    assert result.verdicts("c")["second"] == "regressed"


def test_a_log_that_is_too_long_to_search_is_no_pass(service):
    rules = "print('Failed', 'x' * 2**25)\nreturn 200, {}"

    result = service.compare(rules, None, check(expect='{ no-log = "Failed" }'), expect=4)

    assert "too much to search" in result.findings("c")["c"]["detail"]


def test_an_image_route_that_returns_no_image(service):
    request = check('{ endpoint = "/v1/images/generations", json = { day = 2026-01-01 } }')

    result = service.compare("return 200, picture()", "return 200, {'data': [{'b64_json': None}]}", request, expect=1)

    assert result.findings("c")["c"]["detail"] == "Failed with an empty 200"


@pytest.mark.parametrize("body", ["json = { scale = inf }", 'files = { image = "." }'])
def test_a_request_that_cannot_be_sent_is_not_run(service, body):
    service.compare(ECHO, None, check(f'{{ endpoint = "/a", {body} }}'), expect=4)


def test_a_job_is_polled_and_downloaded(service):
    result = service.compare(DONE, None, check('{ endpoint = "/jobs", json = {} }', '{ size = "32x32" }'), expect=0)

    assert result.findings("c")["c"]["detail"] == "202; size 32x32, mode RGB, frames 1"


@pytest.mark.parametrize(
    ("ending", "detail"),
    [
        ('(200, {"status": "failed", "error": {"message": "too long"}})', "Rejected with a failed job: too long"),
        ('(500, {"error": {"message": "too long"}})', "Rejected with a failed job: too long"),
        ("(500, b'Internal Server Error')", "Failed with a lost job: 500 Internal Server Error"),
        ("(404, {})", "Failed with a lost job: 404 {}"),
    ],
)
def test_a_job_that_fails_is_no_success(service, ending, detail):
    result = service.compare(
        DONE, JOB.format(ending), check('{ endpoint = "/jobs", json = {} }', "{ status = 202 }"), expect=1
    )

    assert result.findings("c")["c"]["detail"] == detail


def test_a_job_with_other_routes(service):
    rules = "return 200, {'/new': {'task': {'key': 7}}, '/state/7': {'state': 'ok', **picture()}}[path]"
    job = '{ id = "task.key", status = "state", poll = "/state/{id}", content = "", done = ["ok"] }'

    service.compare(
        rules,
        None,
        check(f'{{ endpoint = "/new", json = {{}}, job = {job} }}', '{ job = "completed", count = 1 }'),
        expect=0,
    )


@pytest.mark.parametrize(
    ("base", "head", "expectation", "verdict", "code"),
    [
        ("200, picture()", "200, {'data': [{'b64_json': 'AAAA'}]}", "{}", "regressed", 1),
        ("200, picture()", "200, {'data': []}", '{ size = "32x32" }', "regressed", 1),
        ("200, picture()", "200, {'data': [{'url': '/gone'}]}", "{}", "regressed", 1),
        ("print('KeyError: a') or 500, {}", "print('NameError: b') or 500, {}", "{}", "failed", 1),
        ("404, {}", "404, {}", "{}", "not-run", 4),
        ("200, {}", "404, {}", "{}", "regressed", 1),
        ("500, {'error': 'a'}", "500, {'error': 'a'}", "{}", "not-run", 4),
        ("500, {'error': 'out of memory'}", "500, {'error': 'wrong shape'}", "{}", "failed", 1),
        ("200, {}", "400, {}", "{ status = [400, 422] }", "passed", 0),
    ],
)
def test_verdicts(service, base, head, expectation, verdict, code):
    result = service.compare(f"return {base}", f"return {head}", check(expect=expectation), expect=code)

    assert result.verdicts("c") == {"c": verdict}


def test_replay_finds_what_base_serves_and_head_rejects(service):
    lines = [
        {"prompt": "short"},
        {"prompt": "a longer one"},
        {"name": "always bad", "json": {"prompt": ""}},
        {"custom_id": "batch", "method": "POST", "url": "/b", "body": {"prompt": "a longer one"}},
        {"name": "expected too", "prompt": "short", "expect": {"status": 400}},
        {"name": "expected", "json": {"prompt": "a longer one"}, "expect": {"status": 400}},
    ]
    rule = "return (200 if 0 < len(fields['prompt']) <= {} else 400), {{}}"
    files = {"examples.jsonl": b"\xef\xbb\xbf" + "\r\n".join(map(json.dumps, lines)).encode() + b"\r\n\r\n"}

    result = service.compare(
        rule.format(99), rule.format(5), check() + 'requests = "examples.jsonl"', files=files, expect=1
    )

    assert result.verdicts("c") == {
        "examples.jsonl:1": "passed",
        "examples.jsonl:2": "regressed",
        "always bad": "preexisting",
        "batch": "regressed",
        "expected too": "preexisting",
        "expected": "passed",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}\n{oops\n", "examples.jsonl:2 is not a request"),
        ('{"json": {}, "endpont": "/a"}\n', "Did you mean 'endpoint'?"),
        ("\n", "holds no request"),
        (None, "neither in the checkout nor on head"),
    ],
)
def test_a_bad_replay_file_is_named_and_starts_nothing(service, text, message):
    files = {"examples.jsonl": text} if text else {}

    result = service.compare(ECHO, None, check() + 'requests = "examples.jsonl"', files=files, expect=4)

    assert message in result.findings("c")["(server s)"]["detail"]
    assert service.starts == 0
