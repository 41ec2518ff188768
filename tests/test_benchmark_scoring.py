from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import scoring
from benchmarks.manifest import Recording, Timed
from benchmarks.systems import Hypothesis


def pair(reference, heard, language="en", **known):
    recording = Recording(Path("a.wav"), reference, language, 9.0, **known)
    return recording, Hypothesis(language, [Timed(heard, 1.0, 4.0)], [])


def test_errors_are_pooled_after_normalising():
    pairs = [
        pair("MISTER SMITH WENT HOME", " Mr. Smith went home."),
        pair("雨が降る", "雨は降る", "ja"),
    ]
    assert scoring.error_rate(pairs) == 100 / 8


def test_invented_words_and_time_outside_the_speech():
    pairs = [pair("", " Thank you."), pair("go", " go", spans=[(0.0, 1.5), (3.0, 5.0)])]
    assert (scoring.invented_words(pairs), scoring.seconds_outside_spans(pairs)) == (2, 1.5)


def test_only_words_that_match_are_timed():
    recording, _ = pair("go home", "")
    true = [Timed("go", 1.0, 2.0), Timed("home", 2.0, 3.0)]
    given = [Timed(" Go,", 1.1, 2.3), Timed(" away", 7.0, 8.0)]
    pairs = [(replace(recording, words=true), Hypothesis("en", [], given))]
    assert scoring.word_boundary_error(pairs) == pytest.approx(200)
