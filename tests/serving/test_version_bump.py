import pytest

CHECK = """
[check.reply]
kind = "output"
server = "s"
endpoint = "/generate"
"""


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "code"), [("'text'", 0), ("'text' * (shop.__version__ < '1.0.1')", 1)])
def test_a_version_bump_reruns_a_model_check_only_if_code_acts_on_the_number(service, repo, reply, code):
    base = f"import shop\nreturn 200, {{'text': {reply}}}"
    head = base.replace("import shop", "import shop, sys")
    service.compare(base, head, CHECK, files={"shop/__init__.py": '__version__ = "1.0.0"\n'}, expect=0)
    starts = service.starts

    repo.commit("Release 1.0.1", {"shop/__init__.py": '__version__ = "1.0.1"\n'})
    repo.validate("--base", "HEAD~2", expect=code)

    assert (service.starts > starts) == bool(code)
