import io
import random
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from speech import SAMPLES, checked, clip, join, seconds, silence, text

from whisperdec import OptionError, TextError, Transcript, Word
from whisperdec.files.textfile import MAX_CHARACTERS
from whisperdec.pipeline.alignment import forcing
from whisperdec.pipeline.script import MISMATCH, Script
from whisperdec.pipeline.window.encoder_cache import EncoderCache
from whisperdec.timing.matching import match
from whisperdec.timing.placing import Placer
from whisperdec.wordbreak import split_words

GARDEN = SAMPLES / "garden.wav"
SENTENCES = text("garden").replace(". ", ".\n").splitlines()
UNSPOKEN = "Purple elephants juggle quietly on Mars."
SRT = f"""1
00:01:00,000 --> 00:01:01,000
<i>My sister keeps a small garden
behind her house in the country.</i>

2
00:01:02,000 --> 00:01:03,000
{UNSPOKEN}

3
00:01:04,000 --> 00:01:05,000
{{\\an8}}{SENTENCES[1]}

"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

opening
01:00.000 --> 01:01.000 align:start
<v Ann>Salt &amp; <01:00.500>pepper

NOTE checked

01:02.000 --> 01:03.000
42

"""


def texts(transcript):
    return [segment.text.removeprefix(" ") for segment in checked(transcript).segments]


def skips(transcript, reason="not spoken"):
    return [span.text for span in transcript.skipped if span.reason == reason]


def place(lines, heard):
    """What each placed word was laid on, and the heard words left over."""
    script, heard = [split_words(line) for line in lines], split_words(heard)
    placer = Placer(script, [Word(word, at, at + 1, 1) for at, word in enumerate(heard)])
    placement = placer.place(placer.shares)
    homes = [home for _, home in sorted(placement.homes.items())]
    return homes, "".join(heard[index] for index in sorted(placement.unclaimed)).strip()


@pytest.fixture
def align(run):
    return lambda *arguments: run("align", "-mtiny", *arguments)


def test_lines_get_the_times_of_their_speech(model):
    result = model.align(GARDEN, "\n".join(SENTENCES))
    assert texts(result) == SENTENCES
    assert (result.language, result.skipped) == ("en", ())
    heard = [word for s in model.transcribe(GARDEN, words=True).segments for word in s.words]
    given = [word for segment in result.segments for word in segment.words]
    assert [word.start for word in given] == pytest.approx([w.start for w in heard], abs=0.15)
    assert sum(word.probability for word in given) / len(given) > 0.7


def test_mismatches_and_a_long_gap_disturb_no_other_line(model):
    before = join(clip("weather"), silence(40), clip("train"), silence(0.5))
    lines = [text("weather"), UNSPOKEN, *SENTENCES]
    result = model.align(join(before, clip("garden")), "\n".join(lines))
    assert texts(result) == [text("weather"), *SENTENCES]
    assert skips(result) == [UNSPOKEN]
    assert ["London" in heard for heard in skips(result, "not in the script")] == [True]
    assert result.segments[0].end <= seconds(clip("weather")) + 0.1
    alone = model.align(GARDEN, "\n".join(SENTENCES))
    times = [time - seconds(before) for s in result.segments[1:] for time in (s.start, s.end)]
    assert times == pytest.approx([t for s in alone.segments for t in (s.start, s.end)], abs=0.2)


def test_a_line_in_place_of_other_speech_is_not_spoken(model):
    other = "Purple elephants juggle quietly on Mars while twelve robots applaud them."
    result = model.align(GARDEN, "\n".join([SENTENCES[0], other, SENTENCES[2]]))
    assert (texts(result), skips(result)) == (SENTENCES[::2], [other])


@pytest.mark.parametrize(
    "line",
    [
        "THE NEXT TRAIN TO LONDON LEAVES EARLY IN THE MORNING",
        "The  next\ttrain — to “Londön” 🚂 leaves <b> early, in the mornin'…",
    ],
)
def test_the_text_comes_back_unchanged(model, line):
    recording = io.BytesIO((SAMPLES / "train.wav").read_bytes())
    assert texts(model.align(recording, line)) == [line]


@pytest.mark.parametrize("length", [0, 3])
def test_nothing_is_spoken_in_silence(model, length):
    result = model.align(silence(length), "Hello.\n♪")
    assert (result.segments, skips(result)) == ((), ["Hello.", "♪"])


@pytest.mark.parametrize("most", [30, 1])
def test_more_text_than_the_decoder_can_read_at_once(model, monkeypatch, most):
    monkeypatch.setattr(forcing, "MOST_TOKENS", most)
    result = model.align(clip("garden"), "\n".join(SENTENCES))
    assert texts(result) == SENTENCES
    assert result.segments[2].start > result.duration / 2


@pytest.mark.parametrize(
    "options", [{"task": "translate"}, {"preset": "reference"}, {"words": False}, {"word": True}]
)
def test_options_that_cannot_be_honoured(model, options):
    with pytest.raises(OptionError):
        model.align(GARDEN, "Hello.", **options)


def test_a_chorus_is_matched_repeat_by_repeat():
    script = ["row", "your", "boat", "gently", "down", "stream"] * 200
    heard = ["x" if index == 20 else word for index, word in enumerate(script)]
    assert [m[:2] for m in match(script, heard)] == [(i, i) for i in range(len(script)) if i != 20]


def test_a_long_script_is_matched():
    rng = random.Random(0)
    script = [f"w{rng.randrange(3000)}" for _ in range(50_000)]
    heard = ["x" if index % 10 == 5 else word for index, word in enumerate(script)]
    assert len({m.word for m in match(script, heard) if m.word == m.heard}) == 45_000


def test_a_misheard_line_takes_the_speech_between_its_neighbours():
    lines = ["We counted them all", "Seven", "And then we went home"]
    assert place(lines, "We counted them all. 7. And then we went home.") == ([*range(10)], "")


def test_a_word_does_not_stray_into_speech_that_is_left_out():
    aside = "Meanwhile they ate all of the cake."
    homes, unclaimed = place(["Meanwhile the dog slept"], f"{aside} Minwall the dog slept.")
    assert (homes, unclaimed) == ([7, 8, 9, 10], aside)


def test_text_without_spaces():
    homes, unclaimed = place(
        ["今日は晴れです。", "猫が走る。"], "今日は晴れです。えっと、ネコが走る。"
    )
    assert (homes[:7], homes[-3:]) == ([*range(7)], [11, 12, 13])
    assert unclaimed.startswith("えっと")


@pytest.mark.parametrize(("name", "clean"), [("a.txt", "One.\nTwo.\n"), ("a.srt", SRT)])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \n\n", "\r\r\n"])
def test_how_a_file_was_saved_does_not_matter(tmp_path, name, clean, line_end):
    saved = "\ufeff\n" + clean.replace("\n", line_end)
    (tmp_path / name).write_bytes(saved.encode())
    assert Script.of(tmp_path / name) == Script.of(saved) == Script.of(clean)


def test_only_the_times_of_vtt_cues_change():
    script = Script.of(VTT)
    assert script.lines == ("Salt & pepper", "42")
    assert script.subtitles.render([(0, 1500), (2000, 2500)]) == (
        VTT.replace("01:00.000 --> 01:01.000", "00:00:00.000 --> 00:00:01.500")
        .replace("01:02.000 --> 01:03.000", "00:00:02.000 --> 00:00:02.500")
        .replace("<01:00.500>", "")
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "кафе".encode("cp1251"), "--encoding"),
        ("a.txt", "Hello".encode("utf-16-le"), "--encoding"),
        ("a.txt", b" \n\n", "no text"),
        ("a.txt", b"a" * (MAX_CHARACTERS + 1), "in parts"),
        ("a.vtt", b"WEBVTT\n", "no text"),
        ("a.srt", b"Hello", "no cues"),
        ("a.srt", SRT.replace("02,000 -->", "02,000 ->").encode(), "line 7"),
        ("a.json", b"{}", "TXT, SRT or VTT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_scripts(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TextError, match=cause):
        Script.of(tmp_path / name)


@pytest.mark.parametrize(
    ("script", "cause"),
    [("script.txt", "pass Path"), (Path("missing.txt"), "No such file"), (["Hi"], "not list")],
)
def test_mistaken_arguments(script, cause):
    with pytest.raises(TextError, match=cause):
        Script.of(script)


def test_the_command_prints_lines_and_reports_the_unspoken(align):
    Path("a.txt").write_text("\n".join([*SENTENCES, UNSPOKEN]))
    status, out, err = align(GARDEN, "a.txt")
    assert (status, [line.partition("] ")[2] for line in out.splitlines()]) == (0, SENTENCES)
    assert f"(not spoken): {UNSPOKEN!r}" in err


def test_the_command_retimes_subtitles(align):
    Path("a.srt").write_text(SRT)
    assert align(GARDEN, "a.srt", "-o", "out", "-f", "srt,json")[0] == 0
    first, second = Transcript.load("out/garden.json").segments
    expected = SRT.replace(SRT[SRT.index("2\n00") : SRT.index("3\n00")], "")
    for old, new in {0: first.start, 1: first.end, 4: second.start, 5: second.end}.items():
        expected = expected.replace(f"01:0{old},000", f"00:{new:06.3f}".replace(".", ","))
    assert Path("out/garden.srt").read_text() == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Meine Schwester hat einen kleinen Garten hinter ihrem Haus.", "Jeden Morgen gießt sie."],
        [text("train"), text("weather")],
        [text("train"), "My sister keeps a small garden", text("weather"), UNSPOKEN],
        ["♪"],
    ],
    ids=["translation", "another recording", "one line in common", "nothing to say"],
)
def test_subtitles_that_do_not_fit_are_refused_and_nothing_is_written(align, model, lines):
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{s}\n\n" for n, s in enumerate(lines, 1))
    Path("a.srt").write_text("".join(cues), "utf-8")
    Path("garden.srt").write_text("earlier")
    status, out, err = align(GARDEN, "a.srt", "-o", ".", "-f", "srt,json")
    assert (status, out, "a.srt: it is not what is said" in err) == (1, "", True)
    assert (Path("garden.srt").read_text(), Path("garden.json").exists()) == ("earlier", False)
    script = Script.of(Path("a.srt"))
    with pytest.raises(TextError, match="not what is said"):
        script.retimed(model.align(GARDEN, script))


@pytest.mark.parametrize("lines", [SENTENCES[1:2], [*[UNSPOKEN] * 20, *SENTENCES]])
def test_a_part_of_the_speech_or_of_the_script_is_enough(model, lines):
    result = model.align(GARDEN, "\n".join(lines))
    assert texts(result) == [line for line in lines if line != UNSPOKEN]
    assert MISMATCH not in result.notices


@pytest.mark.parametrize("subtitles", [SRT, re.sub(r"(?m)^\d\n", "", SRT)], ids=["numbers", "none"])
@pytest.mark.parametrize("cue", range(3))
def test_any_slip_in_a_time_line_is_harmless_or_named(subtitles, cue):
    lines, clean = subtitles.splitlines(), Script.of(subtitles)
    at = [at for at, line in enumerate(lines) if "-->" in line][cue]
    for place, slip in product(range(len(lines[at])), ["", *";.,: O-—>"]):
        mistyped = lines[at][:place] + slip + lines[at][place + 1 :]
        try:
            script = Script.of("\n".join([*lines[:at], mistyped, *lines[at + 1 :]]))
        except TextError as error:
            assert f"line {at + 1}:" in str(error)
        else:
            assert script == clean, mistyped


def test_a_missing_time_line_is_named():
    with pytest.raises(TextError, match="line 7:"):
        Script.of(SRT.replace("00:01:02,000 --> 00:01:03,000\n", ""))


@pytest.mark.parametrize("said", ["10:30 - 11:00", "1984\nLondon", "A --> B", "Lap 1:02:03.456"])
def test_numbers_and_arrows_in_a_cue_are_text(said):
    assert Script.of(SRT.replace(UNSPOKEN, said)).lines[1] == said.replace("\n", " ")


def test_the_command_does_not_overwrite_the_script(align):
    Path("a.srt").write_text(SRT)
    status, _, err = align(GARDEN, "a.srt", "-o", "a.srt")
    assert (status, Path("a.srt").read_text()) == (2, SRT)
    assert "will not be overwritten" in err


def test_a_script_is_read_without_torch():
    code = "import sys, whisperdec.cli, whisperdec.pipeline.script; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_each_window_is_encoded_once_and_a_full_store_changes_nothing(model, monkeypatch):
    audio, script = (
        join(clip("train"), silence(5), clip("weather")),
        text("train") + text("weather"),
    )
    calls, encode = [], model.network.encode_batch
    monkeypatch.setattr(
        model.network, "encode_batch", lambda *given: calls.append(1) or encode(*given)
    )
    kept = model.align(audio, script, language="en")
    once = len(calls)
    monkeypatch.setattr(EncoderCache.__init__, "__defaults__", (0,))
    assert model.align(audio, script, language="en") == kept
    assert (once, len(calls)) == (2, 6)
