"""The id of a test, which has the form `FILE::NAME[PARAMETERS]` whichever runner it comes from."""


def file_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def names_test(entry: str, test_id: str) -> bool:
    """Whether `entry` is the id, or that of a function, class, file or folder that the test is in."""
    return test_id == entry or test_id.startswith((f"{entry}::", f"{entry}[", f"{entry}/"))
