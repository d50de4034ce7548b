"""How often a server starts. A real model takes minutes to load."""

import pytest

pytestmark = pytest.mark.slow

RULES = """
import importlib.util
print("asked", path)
if importlib.util.find_spec("breaks_" + path[1:]):
    return 500, {}
if len(fields.get("image", ())) > 2:
    return 400, {"error": "Too many images: at most 2."}
return 200, picture() if path == "/images" else {"text": "hello"}
"""


def check(name, kind="http", more=""):
    return f'[check.{name}]\nkind = "{kind}"\nserver = "s"\nendpoint = "/{name}"\n{more}\n'


def validate_eight_prs(service, broken_by):
    repo = service.repo
    service.prepare(RULES, None, "".join(map(check, "abcd")))
    base = repo.head
    for pr in range(1, 9):
        breaking = {f"breaks_{name}.py": "" for name, culprit in broken_by.items() if culprit == pr}
        repo.commit(f"Change (#{pr})", {f"{pr}.txt": "", **breaking})
    result = repo.validate("--base", base, expect=1)
    assert service.survivors == []
    regressed = (each for each in result.json["findings"] if each["verdict"] == "regressed")
    return {each["check"]: [cause["pr"] for cause in each["caused_by"]] for each in regressed}


def test_failing_checks_share_the_starts_of_the_search(service):
    causes = validate_eight_prs(service, {"a": 5, "b": 5, "d": 5})

    assert causes == {"a": [5], "b": [5], "d": [5]}
    assert service.starts == 6  # head, base, three commits of the series, and #5 alone over base


def test_each_check_keeps_its_own_cause(service):
    assert validate_eight_prs(service, {"a": 2, "c": 7}) == {"a": [2], "c": [7]}
    assert service.starts == 9


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_without_failures_each_side_starts_once_for_any_mix_of_checks(service, jobs):
    prompt = 'request.json.prompt = "a cat"\n'
    checks = [
        check("plain"),
        check("same", "output", prompt),
        '[check.between]\nkind = "command"\nrun = "true"\n',
        check("logged", more='expect.log = "asked"'),
        check("images", "image-count", "limit = 2"),
        check("again", "output", prompt),
    ]
    service.prepare(RULES, None, "".join(checks))

    service.repo.validate("--base", "HEAD^", "--jobs", jobs, expect=0)

    assert service.starts == 2
