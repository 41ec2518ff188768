"""The reference preset against openai-whisper itself."""

import numpy as np
import pytest
from speech import checked, clip, join, seconds, silence

import whisperdec


def long_recording():
    parts = (
        part for name in ["garden", "train", "weather"] * 2 for part in (clip(name), silence(0.5))
    )
    return join(*parts)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (clip("weather"), {}),
        (long_recording(), {}),
        (long_recording(), {"language": "en", "initial_prompt": "A note about the day."}),
    ],
)
def test_tokens_times_and_scores_are_equal(model, openai_model, samples, options):
    wanted = openai_model.transcribe(samples, fp16=False, **options)
    result = checked(model.transcribe(samples, preset="reference", **options))
    assert (result.text, result.language) == (wanted["text"], wanted["language"])
    for ours, theirs in zip(result.segments, wanted["segments"], strict=True):
        assert (list(ours.tokens), ours.seek) == (theirs["tokens"], theirs["seek"])
        times = np.minimum([theirs["start"], theirs["end"]], seconds(samples))
        assert [ours.start, ours.end] == pytest.approx(times)
        for score in ("avg_logprob", "no_speech_prob", "compression_ratio", "temperature"):
            assert getattr(ours, score) == pytest.approx(theirs[score], abs=1e-3)


def test_it_refuses_another_precision():
    with pytest.raises(whisperdec.OptionError, match="float32"):
        whisperdec.transcribe(clip("train"), "tiny", precision="bfloat16", preset="reference")
