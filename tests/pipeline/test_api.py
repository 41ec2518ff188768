import random
from concurrent.futures import ThreadPoolExecutor

import jiwer
import numpy as np
import pytest
import torch
from speech import SAMPLES, checked, clip, join, noise, said, silence, words

import whisperdec
from whisperdec import AudioError, OptionError

NAMES = ["garden", "train", "weather"]
LONG = join(*(part for name in NAMES * 4 for part in (clip(name), silence(0.7))))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fixture", ["model", "exact_model"])
def test_the_samples(request, fixture, name):
    result = checked(request.getfixturevalue(fixture).transcribe(SAMPLES / f"{name}.wav"))
    assert (words(result.text), result.language, result.skipped) == (said(name), "en", ())
    assert result.duration == len(clip(name)) / 16_000


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_one_call_in_half_precision(precision):
    result = whisperdec.transcribe(clip("train"), "tiny", precision=precision, language="English")
    assert words(result.text) == said("train")


def test_every_kind_of_source_gives_the_same_result(model):
    path = SAMPLES / "train.wav"
    with path.open("rb") as file:
        sources = [str(path), path.read_bytes(), file, clip("train"), torch.tensor(clip("train"))]
        assert len(set(model.transcribe_many(sources))) == 1


@pytest.mark.parametrize("samples", [0, 1, 100])
def test_next_to_no_audio(model, samples):
    result = model.transcribe(noise(samples / 16_000, 0.1))
    assert (result.segments, result.language, result.duration) == ((), None, samples / 16_000)


def test_a_long_recording_is_the_same_at_any_batch_size_and_beside_others(model):
    alone = checked(model.transcribe(LONG, words=True))
    assert jiwer.wer(" ".join(said(*NAMES * 4)), " ".join(words(alone.text))) < 0.02
    for batch_size in (1, 3):
        sources = [clip("train"), LONG, clip("garden")]
        assert list(model.transcribe_many(sources, words=True, batch_size=batch_size))[1] == alone


def test_the_torch_back_end_shares_its_batch_too(exact_model):
    results = exact_model.transcribe_many(map(clip, NAMES * 2), batch_size=4)
    assert [words(result.text) for result in results] == [said(name) for name in NAMES * 2]


def test_segments_stream_before_the_recording_is_decoded(model):
    steps = []

    def count(logits, state):
        steps.append(len(logits))
        return logits

    stream = model.stream(LONG, batch_size=1, processors=[count])
    first, steps_for_first = next(stream), len(steps)
    assert (first, *stream) == model.transcribe(LONG).segments
    assert steps_for_first < len(steps) / 2


def test_a_bad_file_fails_in_its_turn(model, tmp_path):
    sources = [clip("train"), tmp_path / "missing.wav", clip("weather")]
    results = model.transcribe_many(sources)
    assert words(next(results).text) == said("train")
    with pytest.raises(AudioError, match=r"missing\.wav"):
        next(results)
    _, error, last = model.transcribe_many(sources, return_errors=True)
    assert isinstance(error, AudioError)
    assert words(last.text) == said("weather")


def test_sampling_repeats_and_leaves_global_random_state_alone(model):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, noisy = states(), clip("garden") + noise(len(clip("garden")) / 16_000, 0.1)
    texts = [model.transcribe(noisy, language="en", temperature=1, seed=s).text for s in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    assert states() == before


def test_threads_share_a_model(model):
    def transcribe(name):
        return model.transcribe(clip(name), initial_prompt=name)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(transcribe, NAMES)) == list(map(transcribe, NAMES))


def test_a_processor_of_ones_own(model):
    def no_commas(logits, state):
        logits[:, model.tokenizer.encode(",")[0]] = -torch.inf
        return logits

    assert "," in model.transcribe(clip("weather")).text
    assert "," not in model.transcribe(clip("weather"), processors=[no_commas]).text
    assert (
        "," not in model.transcribe(clip("weather"), stack=[no_commas, *model.default_stack()]).text
    )
    assert (
        ","
        not in model.transcribe(clip("weather"), suppress_tokens=model.tokenizer.encode(",")).text
    )


def test_a_processor_that_bans_everything_loses_nothing_unannounced(model):
    result = model.transcribe(clip("train"), processors=[lambda logits, _: logits - torch.inf])
    assert (result.segments, [span.reason for span in result.skipped]) == (
        (),
        ["speech without text"],
    )


def test_a_processor_must_return_logits(model):
    with pytest.raises(OptionError, match="return"):
        model.transcribe(clip("train"), processors=[lambda logits, state: None])


def test_the_prompt_sets_the_style_and_is_not_repeated(model):
    prompt = "we write with no capitals and no stops " * 40
    result = model.transcribe(join(clip("train"), silence(20)), initial_prompt=prompt)
    assert words(result.text) == said("train")
    assert result.text.startswith(" the next")
    assert "last 223 tokens" in result.notices[0]


def test_asking_for_words_changes_nothing_else(model):
    plain, timed = (model.transcribe(LONG, words=wanted).segments for wanted in (False, True))
    assert [(s.start, s.end, s.text) for s in plain] == [(s.start, s.end, s.text) for s in timed]
    assert all(s.words for s in timed)
    assert not any(s.words for s in plain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "klingon"}, "klingon"),
        ({"language": "yue"}, "large-v3"),
        ({"languge": "en"}, "try language"),
        ({"task": "summarise"}, "one of"),
        ({"temperature": -1}, "from 0 to 2"),
        ({"temperature": float("nan")}, "from 0 to 2"),
        ({"batch_size": 1.5}, "whole number"),
        ({"words": "yes"}, "True or False"),
        ({"preset": "reference", "words": True}, "reference"),
        ({"stack": [], "processors": [print]}, "stack"),
        ({"suppress_tokens": [-1]}, "ids from 0"),
        ({"language": "en", "multilingual": True}, "several"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(model, options, message):
    with pytest.raises(OptionError, match=message):
        model.transcribe(clip("train"), **options)
