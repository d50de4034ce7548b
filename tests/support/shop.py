"""A tiny project with a bug, its fix and the fix's test."""

CART = "def total(prices, discount=0):\n    subtotal = sum(prices)\n    return subtotal - discount\n"
FIXED = CART.replace("subtotal - discount", "max(subtotal - discount, 0)")
RESOLVED = FIXED.replace("(prices)", "(list(prices))")  # on the release of the `conflicted` fixture
OLD_TEST = "from cart import total\n\n\ndef test_sum():\n    assert total([1, 2]) == 3\n"
NEW_TEST = "\n\ndef test_floor():\n    assert total([1], 5) == 0\n"


def warnings_of(result, kind):
    return " ".join(each["message"] for each in result.json["picks"][0]["warnings"] if each["kind"] == kind)
