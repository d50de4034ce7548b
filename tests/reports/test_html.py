"""The HTML report, in a real browser. Starting one is slow, so one test goes through every page."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from msgspec.structs import replace
from PIL import Image
from selenium.webdriver import Keys

from backport_evidence.model.backport import (
    Backport,
    Cause,
    Conflict,
    ConflictCause,
    Difference,
    Hunk,
    HunkMatch,
    Pick,
    ReleaseOnlyCommit,
    Step,
    Suggested,
)
from backport_evidence.model.evidence import Evidence, Note
from backport_evidence.model.external_results import ExternalResult, ExternalResults
from backport_evidence.model.run import (
    Artifact,
    CheckResult,
    ComparedCommits,
    Environment,
    Execution,
    Finding,
    Panel,
    Picture,
    PlannedCheck,
    Run,
    SelectedTest,
    SeriesStep,
    Verdict,
)
from backport_evidence.model.timing import Interval, Timing
from backport_evidence.model.warnings import PickWarning
from backport_evidence.reports.html.page import render_html
from backport_evidence.storage.store import Store
from support.browser import Browser

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MARKUP = "\"'><i id=odd>`&lt;</script></pre></svg>{{ 7 * 7 }}\u202e\udce9" + "w" * 120
CONFIG = r"""
    [check.static]
    enabled = false
    [check.no-c]
    kind = "command"
    run = "test ! -e c.py || { echo c is there; false; }"
    artifacts = ["*.png", "*.jpg"]
    [check.speed]
    kind = "perf"
    run = '''n=$(ls *.py | wc -l); echo "took $n.0000s"; echo "ran load $((n - 1)).5000"; echo "ran save 0.5000"'''
    metric = 'took (\S+)s'
    stages = 'ran (\S+) (\S+)'
    blame = false
"""


def run_of(*results):
    environment = Environment("3.11", "Linux", "cpu", (), {})
    return Run("1", "today", ComparedCommits("a" * 40, "b" * 40, "old", "new"), "", environment, (), results)


def write(evidence, folder):
    file = folder / "report.html"
    file.write_text(render_html(evidence, Store(folder)), encoding="utf-8")
    return file


def test_in_a_browser(diverged, tmp_path):
    with Browser() as browser:
        a_real_backport(browser, diverged, tmp_path / "real.html")
        many_tests_on_two_platforms(browser, tmp_path)
        markup_in_every_text(browser, tmp_path)


def a_real_backport(browser, repo, file):
    def report(**screen):
        repo.backport("report", "--format", "html", "--output", file, expect=0)
        browser.show(file, **screen)
        markdown = repo.backport("report").out.splitlines()[0].partition(" ")[2].replace("*", "").replace("`", "")
        assert ": ".join(browser.texts("h1, #advice")).lower() == markdown.lower()
        return browser.texts("h1")[0]

    for name in ("plot.png", "photo.jpg"):
        Image.new("RGB", (40, 30)).save(repo.path / name)
    repo.commit("Draw (#4)", {name: (repo.path / name).read_bytes() for name in ("plot.png", "photo.jpg")})
    repo.pick(4, 2, 3, expect=3)
    assert report() == "Unfinished"
    repo.stage({"limits.py": "RETRIES = 4\n"})
    repo.go_on()
    repo.write({"backport.toml": CONFIG})
    repo.validate(expect=1)
    repo.backport("note", "Two lines,\nas typed.", expect=0)

    assert report() == "Do not merge"
    assert browser.texts(".blocking li") == ["regressed no-c caused by #3", "regressed speed"]
    assert browser.texts("#series tbody th") == ["#4", "#2", "#3"]
    assert "Retry twice on the release" in browser.texts("#conflicts dl")[0]
    assert browser.texts("#conflicts mark") == ["-RETRIES = 1", "+RETRIES = 5", "-RETRIES = 2", "+RETRIES = 4"]
    assert browser.each("#notes blockquote", "each.innerText") == ["Two lines,\nas typed."]
    assert browser.each("img", "[each.naturalWidth, +each.getAttribute('height')]") == [[40, 30]] * 2
    rises = browser.each(".medians", "each.getPointAtLength(0).y - each.getPointAtLength(999).y")
    rise = dict(zip(browser.texts(".plots figcaption code"), rises, strict=True))
    assert (rise["load"] > 0, rise["save"]) == (True, 0)
    assert all(browser.each("nav a", "!!document.querySelector(each.hash)"))

    repo.commit("Move on", {"d.py": ""})
    backgrounds = set()
    for scheme in ("light", "dark"):
        assert report(scheme=scheme, width=320) == "Stale"
        browser.unfold()
        assert browser.least_contrast >= 4.5
        assert browser.each("html", "each.scrollWidth - each.clientWidth") == [0]
        backgrounds.update(browser.each("body", "getComputedStyle(each).backgroundColor"))
    assert len(backgrounds) == 2
    assert browser.texts("#checks h2") == ["Checks stale"]
    assert browser.complaints == []


def many_tests_on_two_platforms(browser, folder):
    passed = [Finding("unit", f"test_{number}", Verdict.PASSED) for number in range(300)]
    broken = Finding("unit", "test_299", Verdict.REGRESSED, "No.", "A needle", caused_by=(Cause("c" * 40, 7),))
    flaky = Finding("unit", "test_5", Verdict.FAILED, flaky=True, quarantined=True)
    unit, lint = PlannedCheck("unit", "pytest", ""), PlannedCheck("lint", "command", "")
    run = run_of(
        CheckResult(unit, tuple(passed), "cpu"),
        CheckResult(unit, (flaky, broken), "cuda"),
        CheckResult(lint, (Finding("lint", "lint", Verdict.PASSED),), "cpu", carried_from="d" * 40),
    )
    file = write(Evidence(None, run), folder)
    names = "#tests td.main > code"

    browser.show(file, scripts=False)
    assert browser.texts("#checks th")[:3] == ["Check", "cpu", "cuda"]
    assert browser.texts("#checks td")[2:] == ["passed 1 passed · carried over from dddddddd", "no result"]
    assert browser.texts("#tests tbody tr")[:3] == [
        "passed regressed test_299 cuda Caused by #7. No. Output unit",
        "passed failed flaky quarantined test_5 unit",
        "passed no result test_0 unit",
    ]
    assert (len(browser.texts(names)), browser.texts("input, select, button")) == (25, [])
    browser.find_element("css selector", "#rest > summary").send_keys(Keys.ENTER)
    assert len(browser.each(names, "0")) == 301

    browser.show(file)
    browser.press(Keys.TAB, Keys.TAB, Keys.ENTER, Keys.TAB, "NEEDLE")
    assert browser.each(":focus-visible", "[each.id, getComputedStyle(each).outlineStyle]") == [
        ["filter-text", "solid"]
    ]
    assert browser.texts(names) == ["test_299"]
    browser.press(Keys.TAB * 3, Keys.ENTER)
    assert browser.texts("#tests pre") == ["A needle"]
    # One letter chooses an option. Under load, more could be taken for separate choices.
    for keys, shown in (
        ((Keys.TAB, "q"), ["test_5"]),
        ((Keys.TAB, "c"), ["lint"]),
        ((Keys.TAB * 2, "l"), ["lint"]),
        (("lint", Keys.TAB, "r"), []),
    ):
        browser.show(file)
        browser.find_element("id", "filter-text").send_keys("")
        browser.press(*keys)
        assert browser.texts(names) == shown
    browser.show(file)
    browser.find_element("id", "filter-text").send_keys("unit test_2")
    assert browser.texts("#shown") == ["Showing 25 of 111 that match, out of 301, worst first."]
    browser.find_element("id", "more").send_keys(Keys.ENTER)
    assert (len(set(browser.texts(names))), browser.texts("#more")) == (111, [])
    assert browser.each("tr:focus", "each.sectionRowIndex") == [25]
    assert browser.complaints == []


def markup_in_every_text(browser, folder):
    text = MARKUP
    hunks = (
        HunkMatch("adapted", (Hunk(text, 1, 1, (text,), (), text),), (Hunk(text, 1, 1, (), (text,), text),)),
        HunkMatch("dropped", (Hunk(f"other {text}", heading=text),)),
    )
    conflicts = (
        Conflict(text, "other", text, text, None, (ConflictCause(text, None, True, text),), "low", True, (text,)),
        Conflict("b", "content", suggestion=Suggested(text, "high", "", f"+{text}"), why_none=text),
    )
    differences, notices = (Difference("c", "moved"),), (PickWarning(text, text),)
    step = Step(text, "picked", None, text, 1, text, text, conflicts, differences, notices, hunks)
    backport = Backport(text, text, text, text, text, (Pick((step,)),), (ReleaseOnlyCommit(text, text, text),))
    timings = (
        Timing(text, text, ((1, 2), (1, 2)), ratio=Interval(2, 2, 2), bound=1.1, verdict="regressed"),
        Timing("absent", "s", (), "stage", missing=text, verdict="not-run"),
        Timing("endless", "s", ((1, float("inf")),), ratio=Interval(1, 0, float("inf"))),
    )
    pictures = (Picture(text, text, (Panel(text, text),)),)
    finding = Finding(text, text, Verdict.FIXED, text, text, timings=timings, polluter=text, pictures=pictures)
    result = CheckResult(
        PlannedCheck(text, text, text),
        (finding, replace(finding, verdict=Verdict.FAILED)),
        text,
        1,
        (Execution(text, text, text, None, 1),),
        (text,),
        (text,),
        (Artifact(text, 1),),
        {text: 1},
        text,
        text,
        text,
        (SelectedTest(text, text),),
    )
    run = replace(
        run_of(result, replace(result, platform="cpu")),
        id=text,
        started=text,
        configuration=text,
        warnings=(text,),
        series=(SeriesStep(Cause(text, 1), checks=(text,)),),
        other_environments=(Environment(text, text, text, (text,), {text: text}, text),),
    )
    links = ("javascript:void(0)", text, "https://ci.test/1?a=1&b='2'")
    imported = ExternalResults(text, "github", text, tuple(ExternalResult(text, "failed", text, url) for url in links))
    evidence = Evidence(backport, run, (text,), (Note("1", text, text, text),), imported=(imported,))

    browser.show(write(evidence, folder), width=320)
    browser.unfold()
    assert len(browser.texts("section")) == 11
    assert browser.execute_script("return [document.querySelectorAll('i').length, document.scripts.length]") == [0, 1]
    assert browser.texts("#notes blockquote") == [text.replace("\u202e\udce9", "\\u202e\\xe9")]
    assert browser.each("a:not([href^='#'])", "each.getAttribute('href')") == [links[2]]
    assert browser.each("html", "each.scrollWidth - each.clientWidth") == [0]
    assert browser.least_contrast >= 4.5
    assert browser.complaints == []

    # Had any markup got through, the policy would stop it.
    Image.new("RGB", (4, 4)).save(folder / "beside.png")
    file = folder / "report.html"
    file.write_text(file.read_text().replace("<main>", "<img src=beside.png><script>document.title = 'ran'</script>"))
    browser.show(file)
    assert (browser.title != "ran", browser.each("img", "each.naturalWidth")) == (True, [0])


def test_a_long_hunk_is_cut_but_not_where_it_differs(tmp_path):
    lines = tuple(f"line {number}" for number in range(1000))
    match = HunkMatch("adapted", (Hunk("a", added=lines),), (Hunk("a", added=(*lines, "one more")),))
    pick = Pick((Step("a" * 40, "picked", hunks=(match,)),))

    page = write(Evidence(Backport("b", "release", "main", "", "", (pick,)), None), tmp_path).read_text()

    assert page.count("… 701 lines left out") == 2
    assert ("line 999" in page, "<mark>+one more</mark>" in page) == (False, True)


def test_a_polluter_is_named_once_whatever_the_detail_says(tmp_path):
    unnamed = Finding("unit", "test_b.py::test_b", Verdict.REGRESSED, polluter="test_a.py::test_a")
    named = Finding("unit", "test_d.py::test_d", Verdict.REGRESSED, "After test_c.py.", polluter="test_c.py")
    run = run_of(CheckResult(PlannedCheck("unit", "pytest", ""), (unnamed, named), "cpu"))

    page = render_html(Evidence(None, run), Store(tmp_path))

    assert "Fails after <code>test_a.py::test_a</code>." in page
    assert page.count("Fails after") == 1


def test_the_wheel_holds_the_templates(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    folder = "backport_evidence/reports/html/templates/"

    with zipfile.ZipFile(wheel) as archive:
        packed = {name.removeprefix(folder) for name in archive.namelist() if name.startswith(folder)}

    assert packed == {file.name for file in (ROOT / "evidence" / folder).iterdir()}
