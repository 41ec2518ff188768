"""Timed lines tinted by confidence."""

import re
import sys
from dataclasses import replace

import pytest
from speech import SAMPLES

from whisperdec.export import timed_line
from whisperdec.records import Segment, Word

TRAIN = SAMPLES / "train.wav"
TINT = re.compile(r"\x1b\[[\d;]+m")


def saying(*words):
    timed = tuple(Word(text, 0, 1, probability) for text, probability in words)
    return Segment(0, 1, "".join(word.word for word in timed), words=timed)


def test_each_word_has_the_tint_of_its_probability():
    line = timed_line(saying((" Sure", 0.8), (" fair", 0.5), (" poor", 0.49)), color=True)
    assert line.endswith("] \x1b[32mSure\x1b[0m \x1b[33mfair\x1b[0m \x1b[31;4mpoor\x1b[0m")


def test_tints_are_the_only_controls():
    segment = saying((" a\x1b[2J\r", 0.9), ("\n", 0.1), (" \x9b31m\x07b", 0.1), ("\u202e", 0.6))
    for item in (segment, *segment.words):
        plain = TINT.sub("", timed_line(item, color=True))
        assert plain == timed_line(item)
        assert plain.isprintable()


def test_corrected_text_wins_over_its_words():
    segment = replace(saying((" Wrong", 0.1)), text=" Right")
    assert timed_line(segment, color=True).endswith("] Right")


def test_the_flag_tints_the_same_lines(transcribe, monkeypatch):
    plain = transcribe(TRAIN)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    tinted = transcribe(TRAIN, "--color")[1]
    assert tinted != plain == TINT.sub("", tinted)


@pytest.mark.parametrize(
    ("more", "cause"),
    [(["-f", "txt"], "-o or -f"), (["-o", "a.srt"], "-o or -f"), ([], "terminal")],
)
def test_the_flag_is_refused_where_it_would_do_nothing(transcribe, monkeypatch, more, cause):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    status, out, err = transcribe(TRAIN, "--color", *more)
    assert (status, out) == (2, "")
    assert cause in err
