"""Holds the manual's links, and the parts of its pages that must agree with the code."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from backport_evidence.model.warnings import WarningKind
from support.repo import RELEASE

ROOT = Path(__file__).parents[2]
README, REFERENCE = ROOT / "README.md", ROOT / "docs/reference"
PAGES = [README, ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def code_blocks(page, language):
    return [token.content for token in parse(page) if token.info == language]


def relative_links(page):
    """Yields the file and the anchor of each link or image that stays in the repository."""
    for token in parse(page):
        for child in token.children or ():
            address = child.attrGet("href") or child.attrGet("src")
            if address and not urlsplit(address).scheme:
                path, _, anchor = unquote(address).partition("#")
                yield ((page.parent / path).resolve() if path else page), anchor


def anchors(page):
    """Returns the anchors that GitHub gives to the page's headings. It numbers the repeated ones."""
    tokens, slugs, found = parse(page), [], set()
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = "".join(child.content for child in tokens[position + 1].children)
            slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            found.add(f"{slug}-{slugs.count(slug)}" if slug in slugs else slug)
            slugs.append(slug)
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in relative_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {file for file, _ in relative_links(README)} == {README}


def test_every_kind_of_warning_has_one_row():
    rows = re.findall(r"^\| `([\w-]+)` \|", (REFERENCE / "warnings.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert rows == sorted(WarningKind)


def test_the_python_example_runs_as_written(repo):
    repo.commit("Add limits", {"limits.py": "LOW = 1\nHIGH = 1\n"})
    repo.git("branch", "--force", RELEASE)
    onto = repo.commit("Release", {"limits.py": "LOW = 2\nHIGH = 1\n"}, on=RELEASE)
    source = repo.commit("Fix (#1)", {"limits.py": "LOW = 1\nHIGH = 3\n"})
    names = {"path": repo.path, "source": source, "onto": onto}
    (example,) = code_blocks(REFERENCE / "python.md", "python")

    exec(example, names)

    assert repo.git("show", f"{names['suggestion'].tree}:limits.py") == "LOW = 2\nHIGH = 3"
