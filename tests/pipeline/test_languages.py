"""Detecting a recording's language, following its changes, and translating."""

import itertools
from dataclasses import replace

import pytest
import torch
from scripting import scripted, spelled, transcribe
from speech import RATE, chords, clip, foreign, join, said, seconds, silence, words

from whisperdec.pipeline.window.prompting import Prompter

A, B, C = clip("weather"), clip("train"), clip("garden")


def spanish(length):
    return foreign("es", "demo-instruct", length)


def languages(result):
    return [code for code, _ in itertools.groupby(s.language for s in result.segments)]


@pytest.fixture
def detected(monkeypatch):
    """Sets the probabilities that the model gives to languages."""

    def patch(chances):
        probabilities = Prompter.probabilities

        def told(*arguments):
            own = yield from probabilities(*arguments)
            return replace(own, languages=dict.fromkeys(own.languages, 1e-6) | chances)

        monkeypatch.setattr(Prompter, "probabilities", told)

    return patch


def test_the_language_is_detected_on_the_speech(model):
    assert transcribe(model, chords(40), spanish(10)).language == "es"


def test_a_first_word_does_not_decide_the_language(model):
    assert transcribe(model, B[:RATE], silence(5), spanish(10)).language == "es"


@pytest.mark.parametrize("length", [9, 45])
def test_an_opening_in_another_language_does_not_decide_it(model, length):
    audio = join(spanish(length), silence(4), *[C, silence(1), A, silence(1), B, silence(1)] * 4)
    result = transcribe(model, audio)
    assert (result.language, languages(result)) == ("en", ["es", "en"])
    assert {s.language for s in result.segments if s.start > length} == {"en"}
    assert words(result.text).count("breakfast") == 4
    assert next(iter(model.detect_language(audio))) == "en"


def test_a_window_that_is_plainly_in_another_language_keeps_it(model):
    result = transcribe(model, C, A, B, silence(4), foreign("ru", "demo-instruct", 8))
    assert (result.language, languages(result)) == ("en", ["en", "ru"])


def test_a_brief_remark_stays_in_the_recordings_language(model):
    result = transcribe(model, C, silence(4), spanish(2), silence(4), A)
    assert languages(result) == ["en"]


def test_an_accent_is_not_taken_for_a_language(model, detected):
    detected({"ja": 0.6, "en": 0.15})
    assert words(transcribe(model, A).text) == said("weather")


def test_a_doubtful_language_is_not_taken_for_an_accent(model, detected):
    detected({"es": 0.6, "en": 0.3})
    assert transcribe(model, spanish(8)).language == "es"


@pytest.mark.parametrize("interrupted", range(1, 40, 6))
def test_windows_that_start_over_keep_their_languages(model, interrupted):
    audio = join(C, silence(4), foreign("ru", "demo-instruct", 8), silence(4), A[: 2 * RATE])
    steps = itertools.count(1)

    def interrupt(logits, state):
        if next(steps) == interrupted:
            raise torch.OutOfMemoryError
        return logits

    options = {"multilingual": True, "batch_size": 5 + interrupted}
    result = transcribe(model, audio, processors=[interrupt], **options)
    assert result == transcribe(model, audio, **options)


@pytest.mark.parametrize("pause", [0.6, 4.0])
def test_each_stretch_gets_its_own_language(model, pause):
    parts = A, silence(pause), foreign("ru", "conf-onlyperson"), silence(pause), B
    result = transcribe(model, *parts, multilingual=True)
    assert languages(result) == ["en", "ru", "en"]
    english = (s.text for s in result.segments if s.language == "en")
    assert words(*english) == said("weather", "train")
    limited = transcribe(model, *parts, multilingual=True, language="en,nl")
    assert set(languages(limited)) <= {"en", "nl"}


def test_translation(model):
    result = transcribe(model, spanish(12), task="translate")
    assert result.language == "es"
    assert "the" in words(result.text)


def test_a_translation_keeps_the_words_that_have_no_sound_of_their_own(model):
    translation = "The next train, as you may well have been told by now, leaves in the morning."
    script = scripted(spelled(model, 0, translation, 3))
    result = transcribe(model, B, task="translate", stack=[script])
    assert (result.text.strip(), result.skipped) == (translation, ())


def test_a_translation_that_breaks_off_lists_the_rest(model):
    script = scripted(spelled(model, 0, "Tomorrow the weather will be", 4.8))
    result = transcribe(model, A, task="translate", stack=[script])
    assert result.text == " Tomorrow the weather will be"
    ((reason, end),) = [(span.reason, span.end) for span in result.skipped]
    assert (reason, end) == ("speech without text", pytest.approx(seconds(A), abs=0.01))
