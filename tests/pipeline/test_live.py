"""Live captions. Streams are stepped by hand where it matters when things happen."""

import json
import os
import pty
import signal
import subprocess
import sys
import types
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pysubs2
import pytest
from speech import RATE, SAMPLES, checked, chords, clip, join, noise, said, seconds, silence, words

from whisperdec import AudioError, Caption, OptionError, Options, Word
from whisperdec.audio.chunks import Chunk
from whisperdec.audio.feed import Feed
from whisperdec.audio.resample import resample
from whisperdec.caption import Turn, transcript_of

A, B, C = clip("weather"), clip("train"), clip("garden")
LISTEN = [sys.executable, "-m", "whisperdec", "listen", "-", "-m", "tiny", "-l", "en"]


def pcm(samples):
    return (samples * 2**15).astype("<i2").tobytes()


def follow(model, samples, step=0.5, **options):
    """Each event, with the seconds that had been fed and those that were still held."""
    live, size = model.open_live(Options(**options), RATE), int(step * RATE)
    for start in range(0, len(samples), size):
        live.feed.put(samples[start : start + size])
        for event in live.steps(flush=start + size >= len(samples)):
            yield event, live.time, live._window.duration


def confirmed(events):
    captions = [event for event in events if isinstance(event, Caption) and event.confirmed]
    assert all(a.end <= b.start < b.end for a, b in pairwise(captions))
    return checked(transcript_of(captions))


def test_words_are_confirmed_soon_and_once(model):
    steps = list(follow(model, join(A, B, A, silence(2))))
    events = [event for event, _, _ in steps]
    assert words(confirmed(events).text) == said("weather", "train", "weather")
    captions = [(event, fed) for event, fed, _ in steps if isinstance(event, Caption)]
    lags = [fed - word.end for each, fed in captions if each.confirmed for word in each.words]
    assert np.median(lags) < 1 and any(not each.confirmed for each, _ in captions)
    assert [event.speaking for event in events if isinstance(event, Turn)] == [True, False]
    assert {each.language for each, _ in captions if each.confirmed} == {"en"}


def test_long_silences_leave_the_buffer_small_and_the_times_right(model):
    round_ = join(A, noise(40, 1e-4), B, silence(3))
    steps = list(follow(model, join(round_, round_), step=1, language="en"))
    result = confirmed(event for event, _, _ in steps)
    assert words(result.text) == said("weather", "train") * 2
    assert result.segments[-1].start == pytest.approx(seconds(round_) + seconds(A) + 40, abs=0.3)
    assert max(held for _, _, held in steps) < 12


def test_a_backlog_is_taken_in_big_steps_and_loses_nothing(model):
    names = ["garden", "train", "weather", "train", "weather"]
    steps = list(follow(model, join(*map(clip, names)), step=60, language="en"))
    assert words(confirmed(event for event, _, _ in steps).text) == said(*names)
    assert len({fed for _, fed, _ in steps}) < 10


def test_speech_that_really_repeats(model):
    events = model.live([join(*[B, silence(0.3)] * 5)], language="en")
    assert words(confirmed(events).text) == said("train") * 5


@pytest.mark.parametrize("sound", [silence(0), silence(0.01), noise(12, 0.05), chords(15)])
def test_no_text_without_speech(model, sound):
    assert confirmed(model.live([sound], initial_prompt="Hello.", hotwords="Jago")).text == ""


def test_speech_that_the_detector_misses_comes_late_but_comes(model, monkeypatch):
    monkeypatch.setattr("whisperdec.audio.vad.Tensor.sigmoid", lambda logits: 0 * logits)
    assert words(confirmed(model.live([join(B, silence(9))])).text) == said("train")


def test_odd_pieces_and_a_stream_that_closes_on_the_last_word(model):
    data = pcm(B[: int(2.95 * RATE)])
    pieces = (data[at : at + 3201] for at in range(0, len(data), 3201))
    assert words(confirmed(model.live(pieces, language="en")).text) == said("train")


@pytest.mark.parametrize("rate", [16_000, 24_000])
def test_samples_stay_intact_however_they_are_cut(rate):
    data, feed, rng = pcm(A), Feed(rate), np.random.default_rng(0)
    for start, stop in pairwise([0, *sorted(rng.integers(len(data), size=50)), len(data)]):
        feed.put(data[start:stop])
    feed.flush()
    wanted = np.concatenate(list(resample([Chunk(A[None], rate)], RATE)))
    assert np.array_equal(np.concatenate([feed.take(999), feed.take(10**6)]), wanted)
    assert feed.waiting == 0


@pytest.mark.parametrize("mark", [".", '?"', "。", "।", "؟"])
def test_a_saved_transcript_has_a_segment_for_each_sentence(mark):
    spoken = Word(" a" + mark, 0, 1, 1), Word(" b", 1, 2, 1), Word(" c", 2, 3, 1)
    result = transcript_of([Caption(f" a{mark} b c", 0, 3, True, spoken)])
    assert [segment.text for segment in result.segments] == [" a" + mark, " b c"]


def test_a_sources_error_comes_after_its_text(model):
    def pieces():
        yield B
        raise AudioError("unplugged")

    captions = []
    with pytest.raises(AudioError, match="unplugged"):
        captions.extend(model.live(pieces(), language="en"))
    assert words(confirmed(captions).text) == said("train")


@pytest.mark.parametrize(
    ("pieces", "options"), [(B, {}), ([B], {"beam_size": 2}), ([B], {"sample_rate": 1})]
)
def test_what_cannot_be_honoured_is_refused(model, pieces, options):
    with pytest.raises(OptionError):
        model.live(pieces, **options)


def test_json_lines_come_before_the_end_and_ctrl_c_saves_the_rest(tmp_path):
    command = [*LISTEN, "-f", "jsonl", "-o", tmp_path / "live.srt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(pcm(A[: 4 * RATE]))
        process.stdin.flush()
        lines = [process.stdout.readline()]
        process.send_signal(signal.SIGINT)
        lines += process.stdout.readlines()
        assert process.wait() == 0
    pieces = list(map(json.loads, lines))
    assert len(pieces) > 1 and all(list(piece) == ["text", "start", "end"] for piece in pieces)
    printed = words("".join(piece["text"] for piece in pieces))
    assert printed[:12] == said("weather")[:12]
    assert words(*(cue.plaintext for cue in pysubs2.load(str(tmp_path / "live.srt")))) == printed


def test_a_terminal_shows_provisional_text_dimmed():
    ours, theirs = pty.openpty()
    env, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(LISTEN, stdin=subprocess.PIPE, stdout=theirs, env=env) as process:
        os.close(theirs)
        process.stdin.write(pcm(C))
        process.stdin.close()
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    assert b"\x1b[2m" in shown and b"listen to the birds." in shown


def test_an_audio_file_is_not_taken_for_pcm(run, monkeypatch, tmp_path):
    (tmp_path / "old.srt").write_text("kept")
    with (SAMPLES / "train.wav").open("rb") as file:
        monkeypatch.setattr(sys, "stdin", file)
        status, out, err = run("listen", "-", "-m", "tiny", "-o", "old.srt")
    assert (status, out.strip()) == (1, "") and "not raw PCM" in err
    assert (tmp_path / "old.srt").read_text() == "kept"


def test_the_microphone_at_its_own_rate(run, monkeypatch):
    class Stream:
        """A device that delivers one sentence, and is then unplugged."""

        samplerate, active, closed = 48_000.0, False, False

        def __init__(self, callback, **settings):
            callback(pcm(B.repeat(3)), 0, None, types.SimpleNamespace(input_overflow=False))

        __enter__ = __exit__ = lambda *_: None

    monkeypatch.setattr("whisperdec.cli.listen.require", lambda extra: None)
    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(RawInputStream=Stream))
    status, out, err = run("listen", "-m", "tiny", "-l", "en")
    assert (status, words(out)) == (1, said("train")) and "microphone has stopped" in err


def test_a_missing_extra_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setattr("whisperdec.extras.find_spec", lambda name: None)
    assert 'pip install "whisperdec[live]"' in run("listen")[2]
