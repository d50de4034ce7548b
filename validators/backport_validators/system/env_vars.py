"""Chooses the environment variables that other people's code may see."""

import os

from backport_validators.system.git import LOCATING_VARIABLES

TOKEN_VARIABLES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
)


def environment_without_tokens() -> dict[str, str]:
    """Returns our variables without a forge's token under any name, or anything that points git at the checkout."""
    tokens = [token for name in TOKEN_VARIABLES if len(token := os.environ.get(name, "")) >= 8]
    return {
        name: value
        for name, value in os.environ.items()
        if name not in (*TOKEN_VARIABLES, *LOCATING_VARIABLES) and not any(token in value for token in tokens)
    }


def in_english(variables: dict[str, str]) -> dict[str, str]:
    """Returns the variables with messages set to English, because some verdicts rest on what tools print."""
    language = next(filter(None, map(variables.get, ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"))), "C")
    # LANGUAGE leaves the rest of the locale as it is.
    return variables if language.startswith(("C", "POSIX", "en")) else variables | {"LANGUAGE": "C"}
