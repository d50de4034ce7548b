"""Which files the HTML report embeds."""

import io
import os
import random

from msgspec.structs import replace
from PIL import Image

from backport_evidence.model.run import (
    Artifact,
    CheckResult,
    ComparedCommits,
    Environment,
    Finding,
    Panel,
    Picture,
    PlannedCheck,
    Run,
    Verdict,
)
from backport_evidence.reports.html.gallery import gallery
from backport_evidence.storage.store import Store


def encoded(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def result(verdict, sizes, run=""):
    picture = Picture("image", "", tuple(Panel(path, path) for path in sizes))
    artifacts = tuple(Artifact(path, size) for path, size in sizes.items())
    finding = Finding("c", "c", verdict, pictures=(picture,))
    return CheckResult(PlannedCheck("c", "output", ""), (finding,), "cpu", artifacts=artifacts, run=run)


def images(store, *results):
    run = Run("2", "", ComparedCommits("", "", "", ""), "", Environment("", "", "cpu", (), {}), (), results)
    return [image for exhibit in gallery(run, store) for _, shown in exhibit.pictures for image in shown]


def test_only_real_pictures_in_the_runs_own_folder_are_embedded(tmp_path):
    store = Store(tmp_path)
    older, own = (store.run_folder(store.new_run_id()) for _ in range(2))
    png = encoded(Image.new("RGB", (3, 2)))
    files = {
        "a.png": png,
        "jpeg.png": encoded(Image.new("RGB", (300, 20)), "JPEG", progressive=True, comment="x"),
        "drawing.png": b"<svg xmlns='http://www.w3.org/2000/svg'/>",
        "cut.png": png[:18],
        "vast.png": encoded(Image.new("1", (5000, 5000))),
    }
    for name, content in files.items():
        (own / name).write_bytes(content)
    for file in (older / "old.png", tmp_path / "outside.png", own / "changed.png"):
        file.write_bytes(png)
    (own / "link.png").symlink_to(tmp_path / "outside.png")
    (own / "folder").symlink_to(tmp_path)
    (own / "loop.png").symlink_to("loop.png")
    os.mkfifo(own / "pipe.png")
    strays = ("link.png", "folder/outside.png", "loop.png", "../1/old.png", str(older / "old.png"), "\0", "gone.png")
    sizes = {name: len(content) for name, content in files.items()} | dict.fromkeys(strays, len(png))

    shown = images(
        store,
        result(Verdict.PASSED, sizes | {"pipe.png": 0, "changed.png": len(png) + 1}),
        result(Verdict.PASSED, {"old.png": len(png)}, run="1"),
        *(result(Verdict.PASSED, {"outside.png": len(png)}, run) for run in ("..", str(tmp_path), "2/folder")),
    )

    assert [(each.caption, each.address[:15], each.width, each.height) for each in shown if not each.why_not] == [
        ("a.png", "data:image/png;", 3, 2),
        ("jpeg.png", "data:image/jpeg", 300, 20),
        ("old.png", "data:image/png;", 3, 2),
    ]
    assert not any(each.address for each in shown if each.why_not)


def test_the_room_for_pictures_goes_first_to_what_blocks(tmp_path):
    store = Store(tmp_path)
    store.run_folder("2").mkdir(parents=True)
    noise = encoded(Image.frombytes("L", (1400, 1400), random.randbytes(1400**2)), compress_level=0)
    (store.run_folder("2") / "a.png").write_bytes(noise)
    passed = result(Verdict.PASSED, {"a.png": len(noise)})
    regressed = replace(result(Verdict.REGRESSED, {"a.png": len(noise), "large.png": 2_000_001}), run="2")

    shown = images(store, *[passed] * 7, regressed)

    assert [each.why_not.partition(".")[0] for each in shown] == [
        "",
        "it is too large",
        *[""] * 5,
        *["the report has no room for more pictures"] * 2,
    ]
