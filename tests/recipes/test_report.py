import base64
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from factories import cli, write_noise
from PIL import Image

import sedkit
from sedkit import Events, InputError, Scores
from sedkit.core.events import Event
from sedkit.formats.labels import write_events, write_tags
from sedkit.formats.scores import write_scores
from sedkit.reporting.media import excerpt
from sedkit.reporting.systems import named, score_systems
from sedkit.reporting.worst import worst_clips, wrong_seconds

ODD = "<img src=x onerror=\"document.title='ran'\">&{{7*7}}"
CLIPS = ("right.wav", "missed.wav", f"{ODD}.wav")
TRUTH = Events.from_clips({clip: [Event(0, 1, "dog"), Event(1, 2, ODD)] for clip in CLIPS})


def scores(*wrong):
    """Four frames of 0.5 s; a `wrong` clip misses the dog and has the other class throughout."""
    good, bad = np.repeat([[0.9, 0.1], [0.1, 0.9]], 2, axis=0), np.tile([0.1, 0.8], (4, 1))
    clips = {clip: (np.arange(5) / 2, bad if clip in wrong else good) for clip in CLIPS}
    return Scores.from_clips(["dog", ODD], clips)


@pytest.fixture
def audio(tmp_path):
    for seed, clip in enumerate(CLIPS):
        write_noise(tmp_path / "audio" / clip, 2, seed, rate=22050, channels=2)
    return tmp_path / "audio"


def test_the_page_works_in_a_browser_offline_and_shows_names_as_text(audio, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    systems = {ODD: scores(*CLIPS[1:]), "other": scores(CLIPS[2])}
    file = sedkit.report(systems, TRUTH, tmp_path / "a.html", audio=audio, title=f"</title>{ODD}")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        page, faults, requests = browser.new_page(offline=True), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert page.title() == f"</title>{ODD}"
        assert page.locator("#scores > .scroll bdi").all_inner_texts() == list(systems)
        assert page.locator("#classes bdi").all_inner_texts() == [ODD, "dog"]
        assert page.locator(".clip h3").all_inner_texts() == [CLIPS[2], CLIPS[1]]
        expected = [f"{sedkit.score(each, TRUTH).psds1:.3f}" for each in systems.values()]
        assert page.locator("[data-metric=psds1] b").all_inner_texts() == expected
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [900, 900]
        stage = page.locator(".stage").first.bounding_box()
        bar = page.locator(".clip .true").nth(1).evaluate("bar => bar.getBoundingClientRect().x")
        assert bar == pytest.approx(stage["x"] + stage["width"] / 2, abs=5)
        page.locator("button").first.click()
        page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
        assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(2, 0.1)
        page.locator("button").last.click()
        page.wait_for_function("() => document.querySelector('audio').paused")
        assert not faults
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]


def test_wrong_seconds_agree_with_counting_cells():
    rng = np.random.default_rng(0)
    true, found = rng.random((2, 6, 40, 3)) > 0.6
    truth, detections = (
        Scores.from_clips("abc", {str(i): (np.arange(41) / 4, c) for i, c in enumerate(cells)})
        for cells in (true, found)
    )
    counted = np.stack([true & ~found, found & ~true], 1).sum(axis=(2, 3)) / 4
    np.testing.assert_allclose(wrong_seconds(truth.to_events(), detections.to_events()), counted)


def test_a_long_recording_shows_its_worst_stretch():
    truth = Events.from_clips({"a": [Event(5, 9, "x"), Event(3000, 3004, "x")], "b": []})
    found = Events.from_clips({"a": [Event(5, 9, "x"), Event(3599, 3600, "x")]})
    [clip] = worst_clips(score_systems({"s": found}, truth, None, (), 0, {}), {}, 5)
    assert (clip.start, clip.stop) == pytest.approx((2992, 3012), abs=0.3)
    assert clip.errors == {1: (4, 1)} and clip.rows == {"x": {0: [Event(3000, 3004, "x")]}}


@pytest.mark.parametrize("rate", [11025, 192000])
def test_a_tone_is_drawn_at_its_time_and_frequency(tmp_path, rate):
    time = np.arange(3 * rate) / rate
    soundfile.write(tmp_path / "a.wav", 0.1 * np.sin(2 * np.pi * 4000 * time) * (time > 2), rate)
    media = excerpt(tmp_path / "a.wav", 1, 2)
    picture = Image.open(io.BytesIO(base64.b64decode(media.picture.partition(",")[2])))
    light = np.array(picture.convert("L"))
    assert 1 - light[:, 700].argmax() / len(light) == pytest.approx(media.ticks["4 kHz"], abs=0.02)
    assert light[:, :430].max() < 30


def test_every_kind_of_output_is_reported_without_torch(audio, tmp_path):
    write_events(TRUTH, tmp_path / "truth.tsv")
    write_scores(scores(CLIPS[1]), tmp_path / "frames")
    for level in (0.5, 0.85):
        write_events(scores(CLIPS[1]).to_events(level), tmp_path / "points" / f"{level}.tsv")
    write_tags({clip: ["dog"] for clip in CLIPS}, tmp_path / "tags.tsv")
    arguments = ["frames", "points", "points/0.5.tsv", "tags.tsv", "--truth", "truth.tsv"]
    code = (
        "import sys, sedkit.cli; sedkit.cli.main(standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "report", *arguments, "--audio", audio, "-o", "a.html"]
    subprocess.run(command, check=True, cwd=tmp_path)
    page = (tmp_path / "a.html").read_text()
    assert re.findall("exact PSDS|PSDS at 2 thresholds|no PSDS", page) == [
        *("exact PSDS", "PSDS at 2 thresholds", "no PSDS", "no PSDS")
    ]
    assert page.count("1.0 s missed, 1.0 s false") == 3 and "<img src=x" not in page
    tags = tmp_path / "tags.tsv"
    again = cli("report", tags, "--truth", tags, "-o", tmp_path / "a.html")
    assert "--force" in again.stderr and (tmp_path / "a.html").read_text() == page
    assert not cli("report", tags, "--truth", tags, "-o", tmp_path / "a.html", "--force").exit_code


def test_missing_clips_are_counted_and_must_be_the_same_for_all(audio, tmp_path):
    part = Scores.from_clips(["dog", ODD], {clip: scores(*CLIPS)[clip] for clip in CLIPS[:2]})
    (audio / CLIPS[0]).unlink()
    page = sedkit.report(part, TRUTH, tmp_path / "a.html", audio=audio, skip_missing=True)
    assert "2 of 3 clips" in page.read_text()
    assert re.findall("<h3><bdi>(.*?)<", page.read_text()) == [CLIPS[1]]
    with pytest.raises(InputError, match="Only one of System 1 and System 2"):
        sedkit.report([part, scores()], TRUTH, tmp_path / "b.html", skip_missing=True)


def test_many_classes_get_a_list_of_confusions(tmp_path):
    truth = Events.from_clips({"a": [Event(i, i + 1, f"c{i}") for i in range(40)]})
    found = Events.from_clips({"a": [Event(3, 4, "c7")]})
    page = sedkit.report(found, truth, tmp_path / "a.html").read_text()
    assert "<td><bdi>c3</bdi></td><td><bdi>c7</bdi></td><td>1</td>" in page


def test_paths_are_named_by_what_differs():
    assert list(named(["runs/a/scores", "runs/b/scores"])) == ["a/scores", "b/scores"]
