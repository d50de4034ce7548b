import json
import math
from pathlib import Path

import av
import numpy
import pytest
from PIL import Image

from backport_evidence.verdicts.replies.output import Bounds
from backport_validators.media.decoding import interpret
from backport_validators.media.files import Media, save_media
from backport_validators.media.similarity import measure

pytestmark = pytest.mark.slow

CHECK = '[check.c]\nkind = "output"\nserver = "s"\nrequest = { endpoint = "/a", json = { prompt = "x" } }\n'
SOUND = """\
import wave
file = io.BytesIO()
with wave.open(file, "wb") as sound:
    sound.setparams((1, 2, 8000, 0, "NONE", ""))
    sound.writeframes(bytes([0, {}] * 800))
return 200, file.getvalue()
"""


@pytest.mark.parametrize(
    ("base", "head", "settings", "verdict", "detail"),
    [
        ("picture(fields['seed'])", "picture(7)", "seed = 7", "passed", "Identical."),
        ("picture()", "picture(1)", "", "regressed", "base's repeats are identical"),
        ("picture()", "picture(1)", "ssim = 0.9\npsnr = 30", "passed", "the bound is SSIM ≥ 0.9, PSNR ≥ 30"),
        (
            "picture()",
            "picture(1)",
            "ssim = 0.9\nplatform.cpu.psnr = 60\nplatform.cuda.psnr = 9",
            "regressed",
            "PSNR ≥ 60",
        ),
        ("picture(noise=2)", "picture(noise=2)", "", "passed", "base's repeats allow"),
        ("picture(noise=2)", "picture(9, noise=2)", "", "regressed", "base's repeats allow"),
        ("picture(noise=99)", "picture(noise=99)", "", "inconclusive", "too far apart to judge by"),
        ("picture()", "picture(mode='L')", "ssim = 0.1", "regressed", "Its mode RGB became L."),
        ("picture()", "{'data': picture()['data'] * 2}", "", "regressed", "`data` had 1 item, and has 2."),
        ("{'id': time.time(), 'text': 'a'}", "{'id': 0, 'text': 'a'}", "", "passed", "Identical."),
        ("{'text': 'a'}", "{'text': 'b'}", "", "regressed", '`text` changed: "a" became "b".'),
        ("{'text': 'a', 'took': 1}", "{'text': 'a', 'took': 2}", 'field = "text"', "passed", "Identical."),
        ("{'text': 'a'}", "{'text': 'a'}", 'field = "txet"', "not-run", "no `txet` to compare"),
        ("{'e': [1.0, 2.0]}", "{'e': [1.0, 2.001]}", "", "regressed", "Mismatched elements: 1 / 2"),
        ("{'e': [1.0, 2.0]}", "{'e': [1.0, 2.001]}", "rtol = 1e-3", "passed", "the bound is rtol 0.001"),
        ("{'score': 0.5}", "{'score': 0.5001}", "atol = 1e-3", "passed", "which is within the bounds"),
        ("{'e': [0.1, 0.2]}", "{'e': [0.1, 0.2000001]}", "", "passed", "which is within rounding"),
        ("{'e': [1.0, 200000.0]}", "{'e': [1.0, 200001.0]}", "", "regressed", "Mismatched elements: 1 / 2"),
        ("picture() | {'size': 1}", "picture()", "", "regressed", "`size` is gone."),
        ("{'a': 1, 'b': 1}", "{'a': 2, 'b': 1}", 'accept = { a = "Why." }', "passed", "Accepted: Why. (`a` was 1"),
        ("{'a': 1, 'ab': 1}", "{'a': 2, 'ab': 2}", 'accept = { a = "Why." }', "regressed", "`ab` was 1, and is 2."),
        ("{'label': {'id': 3}}", "{'label': {'id': 7}}", "", "regressed", "`label.id` was 3, and is 7."),
        ("picture() | {'text': 'a rabbit'}", "picture() | {'text': 'junk'}", "", "regressed", "junk"),
        ("picture(size=(64, 7))", "picture(1, size=(64, 7))", "ssim = 0.9", "passed", "SSIM 0.9"),
        (
            """b'data: {"id": "%f", "t": "a"}' % time.time()""",
            """b'data: {"id": "x", "t": "a"}'""",
            "",
            "passed",
            "Identical.",
        ),
        (
            "{'data': [{'url': 'https://cdn.test/a'}]}",
            "{'data': [{'url': 'https://cdn.test/a'}]}",
            "",
            "not-run",
            "another host",
        ),
        ("{'e': [1.0, 2.0]}", "{'e': [1.0, float('nan')]}", "atol = 9", "regressed", "NaN 0 became 1"),
        ("{'e': [float('nan')]}", "{'e': [float('nan')]}", "", "inconclusive", "Both hold NaN"),
    ],
)
def test_verdicts(service, base, head, settings, verdict, detail):
    code = {"passed": 0, "regressed": 1}.get(verdict, 4)

    finding = service.compare(f"return 200, {base}", f"return 200, {head}", CHECK + settings, expect=code).findings(
        "c"
    )["c"]

    assert finding["verdict"] == verdict
    assert detail in finding["detail"]


@pytest.mark.parametrize(("level", "code"), [(10, 0), (11, 1)])
def test_audio_is_compared_as_tensors(service, level, code):
    finding = service.compare(SOUND.format(10), SOUND.format(level), CHECK, expect=code).findings("c")["c"]

    assert finding["detail"].startswith("Mismatched elements: 800 / 800" if code else "Identical")


@pytest.mark.parametrize(
    ("base", "head", "verdict", "code"),
    [
        ("500, {}", "200, picture()", "fixed", 0),
        ("500, {}", "200, {'score': float('nan')}", "inconclusive", 4),
        ("500, {}", "500, {}", "not-run", 4),
        ("404, {}", "200, picture()", "not-run", 4),
    ],
)
def test_a_request_that_fails_on_base(service, base, head, verdict, code):
    assert service.compare(f"return {base}", f"return {head}", CHECK, expect=code).verdicts("c") == {"c": verdict}


def test_an_accepted_change_shows_its_reason_and_keeps_both_outputs_and_their_difference(service):
    result = service.compare(
        "return 200, picture()", "return 200, picture(9)", CHECK + 'accept = "New scheduler."', expect=0
    )

    report = service.repo.backport("report").out
    assert report.startswith("⚠️ **Passed with 1 warning**")
    assert "Accepted: New scheduler. (SSIM 0." in report
    run = service.repo.path / ".git/backport/runs/1"
    paths = [artifact["path"] for artifact in result.json["checks"][0]["artifacts"]]
    base, head, difference = [Image.open(run / path) for path in paths if not path.endswith(".json")][:3]
    assert base.tobytes() != head.tobytes()
    assert difference.width > 3 * base.width


def test_accept_does_not_excuse_a_rejection(service):
    service.compare("return 200, picture()", "return 400, {}", CHECK + 'accept = "New scheduler."', expect=1)


def test_replay(service):
    files = {"r.jsonl": "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in ("same", "other", "long"))}
    head = "return (400, {}) if fields['prompt'] == 'long' else (200, picture(int(fields['prompt'] == 'other')))"

    result = service.compare("return 200, picture()", head, CHECK + 'requests = "r.jsonl"', files=files, expect=1)

    assert result.verdicts("c") == {"r.jsonl:1": "passed", "r.jsonl:2": "regressed", "r.jsonl:3": "regressed"}


@pytest.mark.parametrize("link", ["'files/a.png'", "f'http://localhost:{os.environ[\"PORT\"]}/files/a.png'"])
def test_a_link_to_the_same_server_is_followed(service, link):
    rules = "if path == '/a':\n    return 200, {{'data': [{{'url': {}}}]}}\n"
    rules += "return 200, base64.b64decode(picture({})['data'][0]['b64_json'])"

    result = service.compare(rules.format(link, 0), rules.format(link, 9), CHECK, expect=1)

    assert result.findings("c")["c"]["detail"].startswith("SSIM 0.")


PIXELS = numpy.linspace(0, 1, 3 * 16 * 16, dtype="float32").reshape(1, 3, 16, 16)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("images", PIXELS, PIXELS * 2 - 1),
        ("images", PIXELS, PIXELS * 255),
        ("images", PIXELS, PIXELS.transpose(0, 2, 3, 1)),
        ("images", PIXELS, PIXELS + 1e-6),
        ("images", PIXELS * 20 - 10, numpy.maximum(PIXELS * 20 - 10, -1)),
        ("image_embeds", numpy.full((1, 1, 64), 3.0), numpy.full((1, 1, 64), 5.0)),
    ],
)
def test_arrays_that_differ_are_never_identical(tmp_path, name, before, after):
    for file, array in (("a.npy", before), ("b.npy", after)):
        numpy.save(tmp_path / file, array)

    assert not measure(*(interpret(Media(name, "tensor", tmp_path / file)) for file in ("a.npy", "b.npy"))).identical


@pytest.mark.parametrize(
    ("before", "after", "admitted"), [(0.5001, 0.5002, True), (0.5, 0.51, False), (1.1, 1.4, False)]
)
def test_a_picture_may_differ_only_below_a_pixels_precision(tmp_path, before, after, admitted):
    for file, value in (("a.npy", before), ("b.npy", after)):
        numpy.save(tmp_path / file, numpy.full((16, 16, 3), value))

    gap = measure(*(interpret(Media("images", "tensor", tmp_path / file)) for file in ("a.npy", "b.npy")))

    assert Bounds().admit_picture(gap) == admitted


def test_later_frames_and_deep_pixels_count(tmp_path):
    for name, shade in (("a", 0), ("b", 99)):
        first, second = Image.new("L", (16, 16), 5), Image.new("L", (16, 16), shade)
        first.save(tmp_path / f"{name}-moving.png", save_all=True, append_images=[second])
        Image.fromarray(numpy.full((16, 16), 1000 + shade, "uint16")).save(tmp_path / f"{name}-deep.png")

    moving, deep = (
        measure(*(interpret(Media("body", "image", tmp_path / f"{name}-{kind}.png")) for name in "ab"))
        for kind in ("moving", "deep")
    )

    assert (moving.identical, moving.worst_frame, deep.largest) == (False, 1, 99)


def test_raw_sound(tmp_path):
    quiet, loud = (save_media("body", "audio/pcm", bytes([0, level] * 8), tmp_path / str(level)) for level in (0, 64))

    assert measure(quiet, loud).largest == 0.5


def video(path: Path, shades, rate=8):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=rate, width=16, height=16, pix_fmt="yuv420p")
        for shade in shades:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(numpy.full((24, 16), shade, "uint8"), format="yuv420p"))
            )
        container.mux(stream.encode())
    return Media("body", "video", path)


def test_a_videos_psnr_comes_from_its_mean_squared_error(tmp_path):
    gap = measure(video(tmp_path / "a.mkv", [100, 100]), video(tmp_path / "b.mkv", [100, 110]))

    assert gap.psnr == pytest.approx(10 * math.log10(255**2 / 50))
    assert gap.ssim == pytest.approx((1 + (2 * 100 * 110) / (100**2 + 110**2)) / 2, abs=1e-4)
    assert gap.worst_frame == 1


def test_a_videos_metadata_comes_first(tmp_path):
    gap = measure(video(tmp_path / "a.mkv", [100, 100]), video(tmp_path / "b.mkv", [100] * 3, rate=16))

    assert gap.mismatch == "frames 2 became 3, rate 8 became 16"
