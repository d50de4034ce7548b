import pytest

from support.repo import RELEASE
from support.shop import CART, FIXED, NEW_TEST, OLD_TEST
from support.suites import NO_STATIC


@pytest.fixture
def shop(repo):
    """The release and main start alike. Only the tests run, unless a test removes backport.toml."""
    repo.commit("Cart", {"cart.py": CART, "test_cart.py": OLD_TEST})
    repo.git("branch", "--force", RELEASE)
    repo.write({"backport.toml": NO_STATIC + '[check.tests]\nkind = "pytest"\n'})
    return repo


@pytest.fixture
def conflicted(shop):
    """PR 1 changes the line after one that the release changed, and adds a test."""
    shop.commit("Take any iterable", {"cart.py": CART.replace("(prices)", "(list(prices))")}, on=RELEASE)
    shop.commit("Never go below zero (#1)", {"cart.py": FIXED, "test_cart.py": OLD_TEST + NEW_TEST})
    return shop
