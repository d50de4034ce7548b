"""Seeded text of the kinds that break formats."""

PIECES = [
    *("@octocat", "@org/team", "fixes #99", "GH-99", "a/b#99", "https://github.com/a/b/issues/99", "&#64;octocat"),
    *("|", "\\|", "\\", "`", "```", "\n```\n", "~~~", "\n", "\n\n", "\r", "    ", " ", "\x1b[31m", "\udce9", "\u2028"),
    *("</details>", "<!--", "<img src=x>", "![a](b)", "[a]: b", "# ", "- ", "1. ", "---", "===", "> ", "**", "_", "x"),
    *("\n<!-- backport:end -->\n", "\n<!-- backport:start -->\n", '\nBackport-Note: "', "{prs}", '"', "\x85", "版🙂"),
]


def any_text(generator):
    return "".join(generator.choices(PIECES, k=generator.randint(0, 5))) + generator.choice(["x", "`", "\\", "|"])


def damaged(generator, text):
    """With a stretch dropped, doubled or replaced."""
    start = generator.randrange(len(text))
    end = start + generator.choice([0, 1, 3, 20])
    junk = ["", text[start:end] * 2, "null", "-1", "1e999", "[]", "{", '"', "[" * 5000, "9" * 5000, any_text(generator)]
    return text[:start] + generator.choice(junk) + text[end:]
