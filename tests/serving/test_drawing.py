"""The pictures that an `output` check keeps for the HTML report."""

import re
import shutil

import numpy
from PIL import Image

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.verdicts.replies.output import Bounds
from backport_validators.checks.serving.output.compare import OutputComparer
from backport_validators.media.files import Media
from backport_validators.workspace.executor import Executor

CHECK = '[check.c]\nkind = "output"\nserver = "s"\nrequest = { endpoint = "/a", json = { prompt = "x" } }\n'


def drawn(folder, base, head):
    """For each frame that is shown, its panels by caption."""
    sides = []
    for name, array in (("base", base), ("head", head)):
        numpy.save(folder / f"{name}.npy", array)
        sides.append([(Media("frames", "video", folder / f"{name}.npy"),)])
    executor = Executor("c", folder, {}, 1, None)
    outputs = OutputComparer(Bounds(ssim=0.5), executor, reported=True)
    pictures = outputs.head_against_base(*sides, Finding("c", "c", Verdict.PASSED)).pictures
    assert {panel.path for picture in pictures for panel in picture.panels} <= {
        artifact.path for artifact in executor.artifacts
    }
    return {
        picture.frame: {panel.caption: numpy.asarray(Image.open(folder / panel.path)) for panel in picture.panels}
        for picture in pictures
    }


def test_a_video_shows_its_worst_frame_and_both_ends(tmp_path):
    base = numpy.full((5, 16, 16, 3), 100, numpy.uint8)
    head = base.copy()
    head[2, 3, 4] = 49
    head[4, 0, 0] = 101

    frames = drawn(tmp_path, base, head)

    assert list(frames) == ["frame 3 of 5, where they differ most", "frame 1 of 5", "frame 5 of 5"]
    worst, first, last = frames.values()
    assert {caption: pixels[3, 4, 0] for caption, pixels in worst.items()} == {
        "base": 100,
        "head": 49,
        "difference, amplified 5 times": 255,
    }
    assert (first["no difference"].max(), last["difference, amplified 5 times"].max()) == (0, 5)


def test_a_large_picture_is_reduced_without_losing_one_pixels_difference(tmp_path):
    base = numpy.full((1, 18, 1921, 4), 255, numpy.uint8)
    head = base.copy()
    head[0, 17, 1920, 3] = 0

    panels = drawn(tmp_path, base, head)[""]

    assert {pixels.shape[:2] for pixels in panels.values()} == {(5, 481)}
    assert panels["difference"][-1, -1].min() > 200


def test_outputs_without_a_difference_to_draw_are_shown_too(tmp_path):
    video = numpy.zeros((3, 16, 16, 3), numpy.uint8)

    def captions(head):
        return {frame: list(panels) for frame, panels in drawn(tmp_path, video, head).items()}

    assert captions(video) == {"frame 1 of 3": ["base and head"]}
    assert captions(video[:2, :8]) == {"frame 1 of 2": ["base", "head"]}


def test_a_changed_picture_is_traced_to_its_commit_and_embedded_from_a_bundle(service, tmp_path):
    service.prepare("return 200, picture()", "return 200, picture(9)", CHECK)
    culprit = service.repo.head
    service.repo.commit("Harmless", {"other.py": ""})

    (finding,) = service.repo.validate("--base", "HEAD~2", "--export", tmp_path / "run.zip", expect=1).json["findings"]
    shutil.rmtree(service.repo.path / ".git/backport")
    service.repo.backport("merge", tmp_path / "run.zip", expect=1)

    assert [cause["commit"] for cause in finding["caused_by"]] == [culprit]
    page = service.repo.backport("report", "--format", "html", expect=0).out
    assert re.findall(r'<img src="data:image/png;[^>]* alt="(\w+)', page) == ["base", "head", "difference"]
