import pytest

from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

ONLY_READING = NO_COVERAGE + "[check.static]\n[check.compatibility]\n"
TOTAL = "def total(items, tax=0.2): ...\n"
EXPORTS = {"shop/__init__.py": "from shop._cart import total\n"}


def found(repo, base, head, settings="", expect=0):
    findings = repo.compare(base, head, ONLY_READING + settings, expect=expect).findings("compatibility")
    return {name: each["detail"] for name, each in findings.items() if name != "compatibility"}


@pytest.mark.parametrize(
    ("new", "name", "detail"),
    [
        ("def total(items, tax=0.3): ...\n", "shop.total(tax)", "Its default changed from 0.2 to 0.3."),
        ("RATE = 0.3\ndef total(items, tax=RATE): ...\n", "shop.total(tax)", "Its default changed from 0.2 to 0.3."),
        ("def total(items, vat=0.2): ...\n", "shop.total(tax)", "The parameter is gone."),
        ("def total(items, tax): ...\n", "shop.total(tax)", "The parameter is now required."),
        ("def total(items, till, tax=0.2): ...\n", "shop.total(till)", "The parameter is new, and required."),
        ("def total(items, *, tax=0.2): ...\n", "shop.total(tax)", "It is now keyword-only."),
        ("def total(items, n=1, tax=0.2): ...\n", "shop.total(tax)", "The parameter has moved, so a call"),
    ],
)
def test_a_changed_signature_goes_by_its_public_name(repo, new, name, detail):
    findings = found(repo, EXPORTS | {"shop/_cart.py": TOTAL}, {"shop/_cart.py": new})

    assert list(findings) == [name]
    assert findings[name].startswith(detail)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"shop/__init__.py": "from .cart import *\n"}, "shop.total"),
        ({"shop/__init__.py": "from .cart import total as amount\n"}, "shop.amount"),
        ({"shop/__init__.py": "from .cart import total as cart\n"}, "shop.cart"),
        ({"shop/__init__.py": "import typing\nif typing.TYPE_CHECKING:\n    from .cart import total\n"}, "shop.total"),
        ({"shop/api.py": "from .cart import total\n__all__ = ['total']\n"}, "shop.api.total"),
        ({"README.md": "    from shop.cart import other, total\n"}, "shop.cart.total"),
        ({"docs/api.rst": ".. automodule:: shop.cart\n"}, "shop.cart.total"),
        ({"docs/api.md": "Call `shop.cart.total`.\n"}, "shop.cart.total"),
        ({"CHANGES.md": "Mend `shop.cart.total`.\n", "shop/till.py": "from .cart import total\n"}, None),
        ({"shop/__init__.py": "from .cart import total\n__all__ = []\n"}, None),
    ],
)
def test_what_is_public(repo, files, name):
    base = {"shop/__init__.py": "", "shop/cart.py": TOTAL} | files

    assert list(found(repo, base, {"shop/cart.py": TOTAL.replace("0.2", "0.3")})) == ([f"{name}(tax)"] if name else [])


def test_what_callers_cannot_notice_is_quiet(repo):
    old = """
        import os
        from ._cart import total
        __version__ = "1.0"
        def old_name(): ...
        class Cart:
            def __init__(self):
                self.cache = {}
            def __repr__(self): ...
            def _weigh(self): ...
            def add(self, item, note='x') -> None: ...
        """
    new = """
        from ._moved import total
        __version__ = "1.1"
        NOTE = "x"
        def __getattr__(name):
            return {"old_name": total}[name]
        class _Base:
            def add(self, item, note=NOTE, count=1): ...
        class Cart(_Base):
            def __init__(self): ...
        """
    head = {"shop/__init__.py": new, "shop/_cart.py": None, "shop/_moved.py": TOTAL}

    assert found(repo, {"shop/__init__.py": old, "shop/_cart.py": TOTAL}, head) == {}


def test_a_change_shows_through_base_classes_constants_and_fields(repo):
    public = """
        from dataclasses import dataclass
        from shop._inner import SIZE, Base
        __all__ = ["Cart", "Options", "Model", "gone"]
        gone = 1
        class Cart(Base):
            def fill(self, size=SIZE): ...
        @dataclass
        class Options:
            rounding: int = 2
        class Model(BaseModel):
            steps: int = Field(default=50)
        """
    inner = "SIZE = 1\nclass Base:\n    def empty(self): ...\n"
    edited = public.replace("= 2", "= 3").replace("50", "40").replace(', "gone"', "")
    base = {"src/shop/__init__.py": public, "src/shop/_inner.py": inner}

    assert found(repo, base, {"src/shop/__init__.py": edited, "src/shop/_inner.py": "SIZE = 2\nclass Base: ...\n"}) == {
        "shop.gone": "It is no longer in `__all__`.",
        "shop.Cart.empty": "It is gone.",
        "shop.Cart.fill(size)": "Its default changed from 1 to 2.",
        "shop.Options(rounding)": "Its default changed from 2 to 3.",
        "shop.Model.steps": "Its value changed from 50 to 40.",
    }


def test_a_module_that_is_gone_is_one_finding(repo):
    base = {"shop/__init__.py": "", "shop/old.py": "__all__ = ['a', 'b']\na = b = 1\n"}

    assert found(repo, base, {"shop/old.py": None}) == {"shop.old": "It is gone."}


def test_public_replaces_the_default(repo):
    base = {"shop/__init__.py": TOTAL, "shop/cart.py": TOTAL}
    head = dict.fromkeys(base, "X = 1\n")

    findings = found(repo, base, head, "public = ['shop.cart', 'shop.crat']")

    assert list(findings) == ["shop.crat", "shop.cart.total"]
    assert "the release does not have" in findings["shop.crat"]


def test_a_module_that_cannot_be_read_is_named(repo):
    findings = found(repo, {"shop/__init__.py": "def total(:\n"}, {"shop/__init__.py": TOTAL})

    assert "cannot read it: " in findings["shop/__init__.py"]
    assert "1 warning" in repo.backport("report").out


def test_a_warning_names_its_pr_and_can_be_accepted_or_block(repo):
    repo.commit("Base", {"shop/__init__.py": TOTAL})
    repo.git("branch", "--force", "release/1.0")
    repo.commit("Comment (#1)", {"shop/__init__.py": f"# One\n{TOTAL}"})
    repo.commit("Raise the tax (#2)", {"shop/__init__.py": f"# One\n{TOTAL}".replace("0.2", "0.3")})
    repo.commit("Comment (#3)", {"shop/__init__.py": f"# Two\n{TOTAL}".replace("0.2", "0.3")})
    repo.pick(1, 2, 3)

    def finding(settings, expect):
        repo.write({"backport.toml": ONLY_READING + settings})
        return repo.validate(expect=expect).findings("compatibility")["shop.total(tax)"]

    warned, blocked = finding("", 0), finding("strict = true", 1)
    accepted = finding("strict = true\naccept = { 'shop.total(*)' = 'The law changed.' }", 0)

    assert (warned["warning"], [cause["pr"] for cause in warned["caused_by"]]) == (True, [2])
    assert blocked["verdict"] == "regressed"
    assert not accepted["warning"]
    assert "Accepted: The law changed." in repo.backport("report").out
    repo.write({"backport.toml": ONLY_READING + "accept = { 'shop.total(tax)' = ' ' }"})
    assert "gives no reason" in repo.backport("validate", expect=2).err


def test_its_table_alone_keeps_the_default_tests_and_its_pass_shows_nothing_ran(repo):
    repo.commit("Change a script", {"run.sh": "exit 1\n"})
    repo.write({"backport.toml": "[check.compatibility]\nstrict = true\n"})

    result = repo.validate("--base", "HEAD^", expect=4)

    assert {finding["check"] for finding in result.json["findings"]} >= {"static", "tests", "compatibility"}


def test_async_and_the_fields_of_models_and_named_tuples(repo):
    code = """
        from typing import Annotated, ClassVar, NamedTuple
        from pydantic import BaseModel, Field
        {}def total(): ...
        class Point(NamedTuple):
            x: int
            {}
        class Request(BaseModel):
            size: int = Field({}description="How many")
            {}
        """
    optional = "a: int = Field(1); b: Annotated[int, Field(default=1)]; c: ClassVar[int]; d: int = 0; _e: int"
    old, new = code.format("", "", "default=1, ", ""), code.format("async ", "y: int = 0", "", f"name: str; {optional}")

    assert found(repo, {"shop/__init__.py": old}, {"shop/__init__.py": new}) == {
        "shop.total": "It is now `async`.",
        "shop.Point": "Its fields are now x, y, so it unpacks otherwise.",
        "shop.Request(size)": "The parameter is now required.",
        "shop.Request(name)": "The parameter is new, and required.",
    }


def test_names_that_no_caller_writes_may_change(repo):
    old = "class Cart:\n    @classmethod\n    def of(self, item, /, *args, n=1, **kw): ...\n"
    new = "class Cart:\n    @classmethod\n    def of(cls, thing, /, *more, n=2, **options): ...\n"

    assert list(found(repo, {"shop/__init__.py": old}, {"shop/__init__.py": new})) == ["shop.Cart.of(n)"]


def test_a_name_that_a_package_loads_on_request_is_public(repo):
    base = {"shop/__init__.py": "__all__ = ['total']\ndef __getattr__(name): ...\n", "shop/_cart.py": TOTAL}

    assert list(found(repo, base, {"shop/_cart.py": TOTAL.replace("0.2", "0.3")})) == ["shop.total(tax)"]


def test_a_move_is_quiet_where_no_caller_gives_the_parameter_by_position(repo):
    code = "def long(a, b, c, d, e, f, g, h, i, j, {0}last=1): ...\ndef short(a, {0}_rank=1): ...\n"

    assert found(repo, {"shop/__init__.py": code.format("")}, {"shop/__init__.py": code.format("new=0, ")}) == {}
