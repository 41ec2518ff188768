"""The formats that hold segments, saving and loading."""

import csv
import io
import json
import math
import os
import pickle
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from whisperdec.errors import OptionError, TextError
from whisperdec.export import TEXT_FORMATS, format_of, timed_line, write
from whisperdec.records import Segment, Skipped, Word
from whisperdec.transcript import Transcript

VERSION_1 = Path(__file__).parents[1] / "data" / "transcript-v1.json"
WORDS = (Word(" Grüße,", 0.5, 1.1, 0.75), Word(" world.", 1.2, 2.0, 0.5))
TALK = Transcript(
    segments=(
        Segment(
            0.5, 2.0, " Grüße, world.", (50389, 11, 50464), WORDS, "de", 0, 0, -0.25, 0.8, 0.01
        ),
        Segment(31.0, 32.0, " 你好", (), (), "zh", 3000, 0.2, -0.5, 0.5, 0.02),
    ),
    language="de",
    duration=40.0,
    skipped=(Skipped(35.0, 38.0, "repetition", " la la la"),),
    notices=("The channels are out of phase.",),
)
TALK_TXT = "Grüße, world.\n你好\n"
SILENCE = Transcript((), None, 10.0)

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def saying(text):
    return Transcript((Segment(0, 1.5, text),), "en", 2)


def test_silence_gives_valid_empty_files():
    assert [SILENCE.render(format) for format in ("txt", "srt", "lrc")] == ["", "", ""]
    assert SILENCE.to_vtt() == "WEBVTT\n\n"
    assert SILENCE.render("tsv") == "start\tend\ttext\n"
    assert SILENCE.render("ass").endswith("Effect, Text\n")


def test_txt_has_one_line_a_segment():
    assert TALK.render("txt") == TALK_TXT
    assert saying(" a\r\n\nb\u2028c").render("txt") == "a b c\n"


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        (" a\tb\nc", "a b c"),
        (' "Stop, he said', '"Stop, he said'),
        (' A 12" record', 'A 12" record'),
        (" -5 degrees", "-5 degrees"),
        (" - Yes (really)!", "- Yes (really)!"),
        (" =1+1", "'=1+1"),
        (" @SUM(A1)", "'@SUM(A1)"),
        (" -1+cmd|x", "'-1+cmd|x"),
    ],
)
def test_tsv_cells_stay_text(text, cell):
    rows = csv.reader(io.StringIO(saying(text).render("tsv")), delimiter="\t")
    assert list(rows) == [["start", "end", "text"], ["0", "1500", cell]]


def test_timed_lines():
    assert timed_line(Segment(0, 4, " Hello.")) == "[00:00.000 --> 00:04.000] Hello."
    assert timed_line(Segment(59.9996, 3600, "a\x1b[2J\r\x9bb\u202e")) == (
        "[01:00.000 --> 01:00:00.000] a [2J b"
    )


def test_a_file_from_release_0_3_opens_with_every_field():
    saved, loaded = json.loads(VERSION_1.read_bytes()), Transcript.load(VERSION_1)
    assert (saved.pop("format_version"), saved.pop("text")) == (1, loaded.text)
    assert [segment.pop("id") for segment in saved["segments"]] == [0, 1, 2]
    assert_holds(loaded, saved)
    assert [segment.channel for segment in loaded.segments] == [1, 2, 2]
    assert loaded.segments[0].words and loaded.skipped and loaded.notices


def assert_holds(value, saved):
    """Each saved key is an attribute with that value, at any depth."""
    if isinstance(saved, dict):
        for name, item in saved.items():
            assert_holds(getattr(value, name), item)
    elif isinstance(saved, list):
        for pair in zip(value, saved, strict=True):
            assert_holds(*pair)
    else:
        assert (type(value), value) == (type(saved), saved)


def test_json_is_written_as_release_0_3_wrote_it():
    assert Transcript.load(VERSION_1).render("json") == VERSION_1.read_text("utf-8")


def test_json_leaves_out_the_optional_keys_that_have_no_value():
    saved = json.loads(TALK.render("json"))
    for record in (saved, saved["segments"][1], saved["skipped"][0]):
        assert not record.keys() & {"words", "channel", "stop_reason"}


def test_copies_of_a_transcript_keep_its_methods():
    loaded = Transcript.load(VERSION_1)
    for copy in (pickle.loads(pickle.dumps(loaded)), replace(loaded)):
        assert (type(copy), copy, copy.to_srt()) == (Transcript, loaded, loaded.to_srt())


@pytest.mark.parametrize("transcript", [TALK, SILENCE, saying(' "\\\n\0\u2028\ud800')])
def test_json_round_trips(tmp_path, transcript):
    transcript.save(tmp_path / "talk.json")
    assert Transcript.load(tmp_path / "talk.json") == transcript


def test_scores_that_are_not_finite_become_null(tmp_path):
    segment = Segment(0, 1, " Hi", avg_logprob=-math.inf, no_speech_prob=math.nan)
    path = tmp_path / "talk.json"
    replace(TALK, segments=(segment,)).save(path)
    [saved] = json.loads(path.read_bytes())["segments"]
    assert (saved["avg_logprob"], saved["no_speech_prob"]) == (None, None)
    assert math.isnan(Transcript.load(path).segments[0].avg_logprob)


def test_a_byte_order_mark_is_accepted(tmp_path):
    (tmp_path / "talk.json").write_text(TALK.render("json"), encoding="utf-8-sig")
    assert Transcript.load(tmp_path / "talk.json") == TALK


def test_openai_whispers_json_opens(tmp_path):
    scores = {"seek": 0, "temperature": 0.0, "avg_logprob": -0.5, "no_speech_prob": 0.1}
    word = {"word": " Hi", "start": 0.0, "end": 1.5, "probability": 0.9}
    segments = [
        {
            "id": 0,
            "start": 0.0,
            "end": 1.5,
            "text": " Hi",
            "tokens": [7],
            "words": [word],
            **scores,
        },
        {"id": 1, "start": 1.5, "end": 1.5, "text": "", "tokens": [], "words": [], **scores},
    ]
    path = tmp_path / "talk.json"
    path.write_text(json.dumps({"text": " Hi", "segments": segments, "language": "en"}))
    expected = Segment(0, 1.5, " Hi", (7,), (Word(**word),), **scores)
    assert Transcript.load(path) == Transcript((expected,), "en", 1.5)


def edited(old, new):
    return TALK.render("json").replace(old, new, 1).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"", "not valid JSON"),
        (b"RIFF\xff\xfe\x00", "not text"),
        (VERSION_1.read_bytes()[:200], "not valid JSON"),
        (b"[1]", "not a transcript"),
        (b'{"name": "package"}', "not a transcript"),
        (b'{"segments": 3}', "segments is not valid"),
        (edited('"format_version": 1', '"format_version": 2'), "upgrade"),
        (edited('"format_version": 1', '"format_version": "x"'), "format_version"),
        (edited('"start": 1.2', '"start": "1.2"'), r"segments\[0\].words\[1\].start is not valid"),
        (edited('"end": 32.0', '"end": NaN'), r"segments\[1\].end is not valid"),
        (edited('"start": 31.0', '"start": 0.1'), "out of order"),
        (edited('"duration"', '"length"'), "duration is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_one_line(tmp_path, content, cause):
    path = tmp_path / "talk.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(TextError, match=cause) as error:
        Transcript.load(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_the_extension_picks_the_format(tmp_path, format):
    path = tmp_path / f"talk.en.{format.upper()}"
    TALK.save(str(path), max_line_width=8)
    assert path.read_bytes() == TALK.render(format, max_line_width=8).encode()
    assert list(tmp_path.iterdir()) == [path]


def test_unknown_formats_are_refused():
    with pytest.raises(OptionError, match=r"\.srt"):
        format_of("talk.docx")
    with pytest.raises(OptionError, match="srt"):
        TALK.render("docx")


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = tmp_path / "talk.txt"
    path.write_text("old")
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        TALK.save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_failed_write_names_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"talk\.txt"):
        TALK.save(tmp_path / "missing" / "talk.txt")


@posix
def test_new_files_get_normal_permissions_and_old_ones_keep_theirs(tmp_path):
    normal, path = tmp_path / "normal", tmp_path / "talk.txt"
    normal.touch()
    TALK.save(path)
    assert path.stat().st_mode == normal.stat().st_mode
    path.chmod(0o640)
    TALK.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix
def test_a_symlink_is_followed(tmp_path):
    link = tmp_path / "link.txt"
    link.symlink_to("real")
    TALK.save(link)
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == TALK_TXT.encode()


@posix
def test_a_fifo_is_written_in_place(tmp_path):
    os.mkfifo(fifo := tmp_path / "pipe")
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(TALK, fifo, "txt")
        assert reader.read() == TALK_TXT.encode()


@posix
def test_redirected_stdout_is_appended_to_and_no_numeric_library_is_imported(tmp_path):
    script = (
        "import sys; from whisperdec import export, transcript;"
        "export.write(transcript.Transcript.load(sys.argv[1]), '/dev/stdout', 'txt');"
        "assert not {'torch', 'numpy', 'numba'} & set(sys.modules)"
    )
    log = tmp_path / "log"
    log.write_bytes(b"before\n")
    with log.open("ab") as stdout:
        subprocess.run([sys.executable, "-c", script, VERSION_1], stdout=stdout, check=True)
    assert log.read_bytes() == b"before\n" + Transcript.load(VERSION_1).render("txt").encode()
