"""encode, generate, score and detect_language."""

import json
import math

import pytest
from speech import SAMPLES, chords, clip, join, silence, text

from whisperdec import AudioError, OptionError

A, B, C = clip("weather"), clip("train"), clip("garden")


def test_text_in_gives_text_out(model):
    features = model.encode(B)
    assert model.generate(features) == " " + text("train")
    assert model.generate(features, "The next") == text("train").removeprefix("The next")
    assert model.generate(features, text("train")) == ""


def test_tokens_in_give_tokens_out(model):
    features, special = model.encode(B), model.tokenizer.special
    start = special.start_sequence("en", "transcribe")
    timed = model.generate(features, start)
    assert timed[0] == special.timestamp(0) and timed[-1] > special.timestamp(2)
    assert model.generate(features, [*start, *timed[:3]]) == timed[3:]
    assert model.generate(features, [*start, special.no_timestamps]) == timed[1:-1]
    assert len(timed.logprobs) == len(timed) + 1


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([440], {}, "start_sequence"),
        ([50258, -1], {}, "ids from 0"),
        ([50258, *[440] * 447], {}, "shorter than 448"),
        ([50258], {"language": "de"}, "has its own"),
        ("", {"words": True}, "one sequence"),
        ("", {"best_of": 2}, "temperature 0"),
        ("", {"max_initial_timestamp": 2}, "without timestamps"),
    ],
)
def test_generate_refuses(model, prompt, options, message):
    with pytest.raises(OptionError, match=message):
        model.generate(model.encode(B), prompt, **options)


def test_encode_refuses_more_than_a_window(model):
    with pytest.raises(AudioError, match="over 30 s"):
        model.encode(silence(30.1))


@pytest.mark.parametrize(
    ("old", "new"),
    [("London", "Paris"), ("next ", ""), (" in the morning.", ""), ("early", "very early")],
)
def test_the_true_text_scores_best(model, old, new):
    true, wrong = (
        model.score(B, each) for each in (text("train"), text("train").replace(old, new))
    )
    assert true.logprob > wrong.logprob + 2
    assert true.perplexity == pytest.approx(math.exp(-true.logprob / len(true.tokens)))


def test_a_long_text_is_scored_whole_and_its_wrong_word_stands_out(model):
    names = ["garden", "weather", "train", "garden", "train", "weather"]
    audio = join(*(part for name in names for part in (clip(name), silence(0.6))), silence(40))
    given = " ".join(map(text, names)).rpartition("cold")
    score = model.score(audio, f"{given[0]}green{given[2]}")
    assert "".join(token.text for token in score.tokens) == f" {given[0]}green{given[2]}"
    worst = min(score.tokens, key=lambda token: token.logprob)
    assert worst.text == " green" and worst.start > 15
    assert score.perplexity < 1.5


def test_text_that_was_never_spoken_is_scored_too(model):
    score = model.score(silence(2), "More words than fit. " * 120)
    assert len(score.tokens) == 601 and math.isfinite(score.perplexity)


def test_the_language_is_detected_on_speech(model):
    chances = model.detect_language(join(chords(35), A))
    assert next(iter(chances)) == "en" and sum(chances.values()) == pytest.approx(1)
    assert set(model.detect_language(A, language="de,fr")) == {"de", "fr"}
    assert model.detect_language(chords(5)) == {}


def test_the_score_command(run, model):
    status, out, _ = run("score", SAMPLES / "train.wav", text("train"), "-m", "tiny", "-f", "json")
    assert (status, json.loads(out)["perplexity"]) == (0, model.score(B, text("train")).perplexity)
    assert "' London'" in run("score", SAMPLES / "train.wav", text("train"), "-m", "tiny")[1]
    assert run("score", SAMPLES / "train.wav", "script.txt")[0] == 2


def test_the_detect_language_command(run):
    status, out, err = run("detect-language", "missing.wav", SAMPLES / "train.wav", "-m", "tiny")
    assert (status, out.split("\t")[0]) == (1, "en") and "missing.wav" in err


def test_list_flags_reach_the_options(transcribe):
    flags = "--ban", "next", "--logit-bias", " The=-inf", "--stop", "early", "--stop", "morning"
    status, out, _ = transcribe(SAMPLES / "train.wav", *flags, "--no-condition-on-previous-text")
    assert status == 0 and "London" in out
    assert not any(word in out for word in (" next", " The ", "early"))
