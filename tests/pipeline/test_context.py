"""Prompts, earlier text, prefixes, clips and channels."""

import numpy as np
import pytest
from speech import checked, clip, join, said, seconds, silence, text, words

from whisperdec import OptionError
from whisperdec.decoding.search import Begin

A, B, C = clip("weather"), clip("train"), clip("garden")
TWO_WINDOWS = join(A, silence(4), B)


@pytest.fixture
def contexts(model, monkeypatch):
    """The text before start-of-transcript in each prompt that reaches the loop."""
    seen, begin = [], Begin.__init__

    def spy(self, request):
        context = request.prompt[: request.prompt.index(model.tokenizer.special.sot)]
        seen.append(model.tokenizer.decode(context))
        assert len(request.prompt) + request.limit <= 449 and request.limit >= 222
        begin(self, request)

    monkeypatch.setattr(Begin, "__init__", spy)
    return seen


@pytest.mark.parametrize(
    ("options", "second"),
    [
        ({}, ["notes"]),
        ({"condition_on_previous_text": True}, ["notes", *said("weather")]),
        ({"condition_on_previous_text": True, "max_context": 4}, ["the", "north"]),
        (
            {"condition_on_previous_text": True, "max_context": 5, "carry_initial_prompt": True},
            ["notes", "north"],
        ),
    ],
)
def test_what_each_window_is_prompted_with(model, contexts, options, second):
    result = checked(model.transcribe(TWO_WINDOWS, initial_prompt="Notes.", **options))
    assert words(result.text) == said("weather", "train")
    assert list(map(words, contexts)) == [["notes"], second]


def test_conditioned_recordings_still_share_a_batch(model):
    sizes = []

    def count(logits, state):
        sizes.append(len(logits))
        return logits

    options = {"condition_on_previous_text": True, "processors": [count]}
    results = list(model.transcribe_many([TWO_WINDOWS, C, B], **options))
    assert max(sizes) == 3
    assert results[0] == model.transcribe(TWO_WINDOWS, **options)


def test_long_prompts_and_hotwords_leave_room_to_decode(model, contexts):
    prompt = " ".join(f"Item {n} is on the list." for n in range(60))
    hotwords = [f"Name{n}x" for n in range(150)]
    options = {"prefix": "My sister", "condition_on_previous_text": True}
    result = model.transcribe(C, initial_prompt=prompt, hotwords=hotwords, **options)
    assert words(checked(result).text) == said("garden")
    assert result.notices == ("only the last 221 tokens of the initial prompt were used",)


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_the_transcript_begins_with_the_prefix_once(model, preset):
    result = checked(model.transcribe(join(A, silence(26), B), prefix="To-morrow", preset=preset))
    assert result.text.startswith(" To-morrow the weather") and result.text.count("To-morrow") == 1


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_only_the_clips_are_transcribed(model, preset):
    audio, start = join(B, A, B, C), seconds(B)
    times = [start, start + seconds(A), 2 * start + seconds(A)]
    result = checked(model.transcribe(audio, clip_timestamps=times, preset=preset))
    assert words(result.text) == said("weather", "garden")
    assert result.segments[0].start == pytest.approx(start, abs=0.3)
    assert result.duration == seconds(audio)


def test_a_clip_at_the_start_still_gives_the_whole_duration(model):
    result = model.transcribe(join(B, C), clip_timestamps=f"0,{seconds(B)}")
    assert (words(result.text), result.duration) == (said("train"), seconds(join(B, C)))


def test_a_clip_past_the_end_is_reported(model):
    result = model.transcribe(B, clip_timestamps="0,1.2,60,70")
    assert result.notices == ("the clip from 60 s lies past the end of the audio",)


def test_channels_are_transcribed_apart_and_merged_by_time(model):
    left, right = join(B, silence(5), B), join(silence(2), A)
    stereo = np.stack([left, join(right, silence(seconds(left) - seconds(right)))])
    result = model.transcribe(stereo, split_channels=True)
    heard = [(segment.channel, words(segment.text)) for segment in result.segments]
    assert heard == [(1, said("train")), (2, said("weather")), (1, said("train"))]
    assert list(model.stream(stereo, split_channels=True)) == list(result.segments)
    assert result.duration == seconds(left)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip_timestamps": "5,2"}, "rising order"),
        ({"clip_timestamps": "1,1"}, "rising order"),
        ({"clip_timestamps": "0:10"}, "clip_timestamps cannot be read"),
        ({"prefix": text("garden") * 4}, "there is room for 112"),
        ({"carry_initial_prompt": True}, "no initial_prompt"),
        ({"initial_prompt": "Hi", "max_context": 0}, "max_context of 0"),
        ({"split_channels": True, "stop": "train"}, "split_channels"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, options, message):
    with pytest.raises(OptionError, match=message):
        model.transcribe(B, **options)
