"""Stop rules, stop texts, and the trace that says why."""

import json

import pytest
from speech import checked, clip, join, said, seconds, silence, words

from whisperdec import OptionError, Transcript
from whisperdec.decoding import Failure, TokenPattern

A, B, C = clip("weather"), clip("train"), clip("garden")
APART = join(A, silence(4), B, silence(4), C)


@pytest.fixture(scope="module")
def train(model):
    return model.encode(B)


@pytest.mark.parametrize(
    ("pattern", "tokens", "matches"),
    [
        ([1, None, 3], [9, 1, 2, 3], True),
        ([1, None, 3], [1, 2, 3, 9], False),
        ([None, 3], [3], False),
    ],
)
def test_patterns_match_at_the_end(pattern, tokens, matches):
    assert bool(TokenPattern(pattern)(tokens)) == matches


def test_each_way_to_stop_says_so(model, train):
    (the,), go = model.tokenizer.encode(" The"), model.generate
    outputs = [
        go(train),
        go(train, max_tokens=2),
        go(train, accept_pattern=f"{the} * *"),
        go(train, fail_pattern=[[the, None]]),
        go(train, stop_rules=[lambda tokens: "long enough" if len(tokens) == 4 else None]),
    ]
    assert [(len(words(output)), output.stop_reason) for output in outputs] == [
        (10, "end of text"),
        (2, "token limit"),
        (3, "accept pattern"),
        (2, "fail pattern"),
        (4, "long enough"),
    ]


def test_ignore_eos_runs_to_the_limit(model, train):
    prompt = model.tokenizer.special.start_sequence("en", "transcribe")
    assert len(model.generate(train, prompt, ignore_eos=True, max_tokens=40)) == 40


@pytest.mark.parametrize("preset", ["default", "reference"])
def test_a_failure_brings_a_retry(model, preset):
    failures = [Failure("not this time")]
    result = model.transcribe(B, preset=preset, stop_rules=[lambda _: failures and failures.pop()])
    (segment,) = result.segments
    assert (words(segment.text), segment.temperature) == (said("train"), 0.2)


def test_the_words_after_a_cut_are_decoded_again(model):
    assert words(checked(model.transcribe(B, max_tokens=11)).text) == said("train")


@pytest.mark.parametrize(
    ("stop", "before"),
    [
        ("LONDON", said("weather") + said("train")[:4]),
        ("north, the next", said("weather")[:-1]),
        (["garden", "to morrow"], []),
    ],
)
def test_the_transcript_ends_before_a_stop_text(model, tmp_path, stop, before):
    result = checked(model.transcribe(APART, stop=stop))
    assert (words(result.text), result.stop_reason) == (before, "stop text")
    assert result.duration == seconds(APART)
    assert list(model.stream(APART, stop=stop)) == list(result.segments)
    result.save(tmp_path / "a.json")
    assert Transcript.load(tmp_path / "a.json") == result


@pytest.mark.parametrize("stop", ["rain", "the birds are singing", "north the last"])
def test_part_of_a_word_or_of_the_text_does_not_stop_it(model, stop):
    result = model.transcribe(APART, stop=stop)
    assert (result, result.stop_reason) == (model.transcribe(APART), "end of audio")
    assert list(model.stream(APART, stop=stop)) == list(result.segments)


def test_the_trace_names_what_overruled_the_network(model, tmp_path):
    result = model.transcribe(B, ban="London", trace=tmp_path / "trace.jsonl")
    steps = list(map(json.loads, (tmp_path / "trace.jsonl").read_bytes().splitlines()))
    assert result == model.transcribe(B, ban="London")
    assert [step["chosen"]["id"] for step in steps[:-1]] == list(result.segments[0].tokens)
    assert [step["stop_reason"] for step in steps[-2:]] == [None, "end of text"]
    by_favourite = {step["candidates"][0]["text"]: step["overruled_by"] for step in steps}
    assert (by_favourite[" London"], by_favourite[" train"]) == ("BanPhrases", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": "..."}, "letter or a digit"),
        ({"stop": "train", "preset": "reference"}, "reference"),
        ({"fail_pattern": "the *"}, "fail_pattern cannot be read"),
        ({"accept_pattern": "99999"}, "ids from 0"),
        ({"stop_rules": ["train"]}, "list of functions"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, options, message):
    with pytest.raises(OptionError, match=message):
        model.transcribe(B, **options)
