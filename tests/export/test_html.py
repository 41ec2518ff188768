"""The web page: its sound, the commands that write it, and the viewer in a browser."""

import io
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from speech import SAMPLES, said, words

from whisperdec import OptionError, Segment, Skipped, Transcript, Word
from whisperdec.audio.preview import preview
from whisperdec.audio.source import Audio
from whisperdec.export import TEXT_FORMATS
from whisperdec.export.html_page import TOO_SHORT, VIEWER

TRAIN = SAMPLES / "train.wav"
PLAYING = "[aria-current]"


def beep(at, seconds, rate=16_000):
    """Silence, but for one second of a tone."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.cos(2 * np.pi * 440 * time) * ((at <= time) & (time < at + 1))).astype("f4")


def spoken(start, text, doubtful=(), **more):
    timed = tuple(
        Word(f" {word}", start + i, start + i + 1, 0.2 if word in doubtful else 0.9)
        for i, word in enumerate(text.split())
    )
    return Segment(start, timed[-1].end, f" {text}", words=timed, **more)


TALK = Transcript(
    (spoken(1, "Water the ferns", doubtful=["ferns"]), spoken(7, "every morning")),
    "en",
    duration=10,
    skipped=(Skipped(5, 6.5, "speech without text", " um"),),
    notices=("the file is cut short",),
)
SOUND = beep(2, 10)


def embedded(html):
    return json.loads(re.search(r'"application/json">(.*?)</script>', html)[1])["transcript"]


# The sound


@pytest.mark.parametrize(("suffix", "rate"), [("aiff", 44_100), ("ogg", 48_000), ("wav", 8_000)])
def test_the_copy_and_its_peaks_keep_the_clock(tmp_path, suffix, rate):
    path = tmp_path / f"talk.{suffix}"
    soundfile.write(path, np.stack([beep(7, 9.01, rate)] * 2, axis=1), rate)
    sound = preview(path)
    with Audio(sound.mp3) as audio:
        copy = np.concatenate(list(audio.blocks()))
    assert np.argmax(abs(copy) > 0.25) / 16_000 == pytest.approx(7, abs=0.003)
    loud = np.flatnonzero(np.frombuffer(sound.peaks, np.uint8) > 200) / sound.peak_rate
    assert (loud[0], loud[-1]) == pytest.approx((7, 8), abs=0.021)
    assert (sound.name, len(sound.peaks)) == (path.name, 451)


# Writing a page


def test_html_needs_audio_and_no_other_format_takes_it():
    with pytest.raises(OptionError, match="audio="):
        TALK.render("html")
    with pytest.raises(OptionError, match="only html"):
        TALK.render("srt", audio=SOUND)


def test_a_recording_shorter_than_its_text_gets_a_notice():
    html = TALK.render("html", audio=SOUND, sample_rate=32_000)
    assert embedded(html)["notices"] == [*TALK.notices, TOO_SHORT]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
@pytest.mark.parametrize("source", ["-", "pipe"])
def test_a_pipe_gives_both_words_and_sound(transcribe, tmp_path, monkeypatch, source):
    if source == "-":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TRAIN.read_bytes())))
    else:
        os.mkfifo(pipe := tmp_path / source)
        Thread(target=pipe.write_bytes, args=[TRAIN.read_bytes()], daemon=True).start()
    assert transcribe(source, "-o", "talk.html") == (0, "", "")
    shown = embedded((tmp_path / "talk.html").read_text("utf-8"))
    assert words(*(w["word"] for s in shown["segments"] for w in s["words"])) == said("train")
    assert shown["duration"] == pytest.approx(soundfile.info(TRAIN).duration, abs=0.001)


def test_an_empty_pipe_is_called_by_its_name(transcribe, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    assert transcribe("-", "-f", "html")[2].endswith("standard input: it is empty\n")


def test_align_writes_a_page(run, tmp_path):
    (tmp_path / "script.txt").write_text(" ".join(said("train")))
    _, html, _ = run("align", TRAIN, "script.txt", "-m", "tiny", "-f", "html")
    assert len(embedded(html)["segments"][0]["words"]) == len(said("train"))


def test_all_leaves_html_out(run, tmp_path):
    TALK.save(tmp_path / "talk.json")
    assert run("export", "talk.json", "-o", "out", "-f", "all")[0] == 0
    assert {path.suffix[1:] for path in (tmp_path / "out").iterdir()} == set(TEXT_FORMATS)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["-o", "talk.html"], 2, "--audio"),
        (["--audio", TRAIN], 2, "only html"),
        (["-f", "html", "--audio", TRAIN, "-o", TRAIN], 2, "is an input"),
        (["-o", "talk.html", "--audio", "gone.wav"], 1, "gone.wav"),
    ],
)
def test_mistakes_in_export(run, tmp_path, arguments, status, cause):
    TALK.save(tmp_path / "talk.json")
    code, _, err = run("export", "talk.json", *arguments)
    assert (code, cause in err, (tmp_path / "talk.html").exists()) == (status, True, False)


def test_export_writes_a_page_without_torch(tmp_path):
    TALK.save(saved := tmp_path / "talk.json")
    command = [sys.executable, "-X", "importtime", "-m", "whisperdec", "export", saved]
    done = subprocess.run(
        [*command, "-f", "html", "--audio", TRAIN], capture_output=True, encoding="utf-8"
    )
    assert done.stdout == Transcript.load(saved).render("html", audio=TRAIN)
    assert "torch" not in done.stderr


# In a browser


@pytest.fixture
def show(page, tmp_path):
    def open_page(transcript, audio=SOUND):
        transcript.save(path := tmp_path / "talk.html", audio=audio)
        page.goto(path.as_uri())
        return page

    return open_page


def player(page, name):
    return page.locator("audio").evaluate(f"audio => audio.{name}")


def columns(page):
    """For each pixel across the waveform: how much of it is painted, and if any is orange."""
    script = """async (canvas) => {
        await new Promise(requestAnimationFrame);
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return [canvas.width, data.join()];
    }"""
    width, data = page.locator(".wd-whole canvas").evaluate(script)
    pixels = np.array(data.split(","), int).reshape(-1, width, 4)
    return (pixels[..., 3] > 0).mean(axis=0), (pixels[..., 0] > pixels[..., 2] + 50).any(axis=0)


def extent(flags, duration=10):
    return np.flatnonzero(flags)[[0, -1]] / len(flags) * duration


def test_a_click_plays_a_word_and_the_highlight_moves_on(show):
    page = show(TALK)
    page.get_by_text("Water").click()
    assert 1 <= player(page, "currentTime") < 2
    expect(page.locator(PLAYING)).to_have_text("Water")
    expect(page.locator(PLAYING)).to_have_text("the")
    assert player(page, "duration") == pytest.approx(10, abs=0.15)


def test_doubts_skips_and_notices_show_in_text_and_waveform(show):
    page = show(TALK)
    expect(page.locator(".wd-row p")).to_have_text(
        ["Water the ferns", "Skipped 1.5 s: speech without text um", "every morning"]
    )
    expect(page.locator(".wd-row mark")).to_have_text(["ferns"])
    expect(page.get_by_role("listitem")).to_have_text(TALK.notices[0])
    painted, orange = columns(page)
    assert extent(orange) == pytest.approx([3, 4], abs=0.05)
    middle = len(painted) * 45 // 100
    tall, late = painted > 0.5, np.arange(len(painted)) > middle
    assert extent(tall & ~late) == pytest.approx([2, 3], abs=0.05)
    assert extent(tall & late) == pytest.approx([5, 6.5], abs=0.05)


def test_the_keyboard_reaches_everything(show):
    page = show(TALK)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus")

    expect(press(*["Shift+Tab"] * 4, "ArrowRight")).to_have_attribute(
        "aria-valuetext", "0:05 / 0:10"
    )
    expect(press("Tab", "Tab", "Tab", "Tab")).to_have_text("Water")
    expect(press("End", "ArrowLeft", "Enter", "Space")).to_have_text("every")
    assert (player(page, "paused"), int(player(page, "currentTime"))) == (True, 7)
    expect(press("n")).to_have_text("ferns")
    expect(press("n")).to_contain_text("Skipped")
    expect(press("Shift+N")).to_have_text("ferns")


def test_overlapping_channels_are_both_highlighted(show):
    segments = spoken(1, "one two three", channel=1), spoken(2, "yes", channel=2)
    page = show(Transcript(segments, "en", 10))
    expect(page.locator(".wd-meta b")).to_have_text(["Channel 1", "Channel 2"])
    page.get_by_text("yes").click()
    expect(page.locator(PLAYING)).to_have_text(["two", "yes"])


def test_right_to_left_text_on_a_phone(show, page):
    page.set_viewport_size({"width": 320, "height": 640})
    show(Transcript((spoken(1, "שלום עולם"), spoken(4, "long" * 50)), "he", 10))
    first, second = page.get_by_text("שלום"), page.get_by_text("עולם")
    assert first.bounding_box()["x"] > second.bounding_box()["x"] > 160
    first.press("ArrowLeft")
    expect(second).to_be_focused()
    assert page.locator(".wd-body").evaluate("pane => pane.scrollWidth") == 320


def test_text_stays_text(show, tmp_path):
    text = "<!-- <script> </script><img src=x> $js &amp; \\u003c"
    soundfile.write(audio := tmp_path / "<b>&amp;$css<!--.wav", SOUND, 16_000)
    corrected = replace(spoken(8, "wrong"), text=text)
    skipped = (Skipped(9, 10, text, text),)
    page = show(Transcript((spoken(0, text), corrected), text, 10, skipped, (text,)), audio)
    expect(page.locator(".wd-row p")).to_have_text([text, text, f"Skipped 1.0 s: {text} {text}"])
    expect(page.get_by_role("listitem")).to_have_text(text)
    assert page.title() == page.locator("h1").inner_text() == audio.name


def test_an_empty_recording(show):
    page = show(Transcript((), None, 0), np.zeros(0, np.float32))
    expect(page.get_by_role("button", name="Play")).to_be_disabled()


def test_the_end_of_a_long_transcript_is_a_key_away(show):
    segments = tuple(spoken(start, f"at {start} and on") for start in range(0, 36_000, 4))
    page = show(Transcript(segments, "en", 36_000))
    for key in ("Tab", "End"):
        page.keyboard.press(key)
    # Playwright's own selectors take seconds over so many elements.
    text, top = page.evaluate(
        "[document.activeElement.parentNode.innerText,"
        " document.activeElement.getBoundingClientRect().top / innerHeight]"
    )
    assert (text, 0 < top < 1) == ("at 35996 and on", True)


def test_another_page_can_feed_the_viewer_piece_by_piece(page, tmp_path):
    soundfile.write(audio := tmp_path / "talk.wav", SOUND, 16_000)
    page.set_content('<input type="file"><main style="height: 30rem"></main>')
    page.add_style_tag(content=(VIEWER / "viewer.css").read_text("utf-8"))
    page.locator("input").set_input_files(audio)
    script = """async (source) => {
        const { Viewer } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
        window.viewer = new Viewer(document.querySelector("main"));
        await viewer.setAudio(document.querySelector("input").files[0]);
    }"""
    page.evaluate(script, (VIEWER / "viewer.js").read_text("utf-8"))
    document = json.loads(TALK.render("json"))
    for segment in document["segments"]:
        page.evaluate("segment => viewer.append({ segments: [segment] })", segment)
    assert extent(columns(page)[0] > 0.5) == pytest.approx([2, 3], abs=0.05)

    page.evaluate("skipped => viewer.append({ skipped })", document["skipped"])
    expect(page.locator(".wd-row p")).to_contain_text(["Water", "Skipped", "every"])
    page.evaluate("viewer.seek(8)")
    expect(page.locator(PLAYING)).to_have_text("morning")
    page.evaluate("viewer.destroy()")
    expect(page.locator("main > *")).to_have_count(0)
