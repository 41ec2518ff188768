"""The fixed-shape step, its padding and its replay, against the plain float32 back end."""

import threading

import pytest
import torch
from replays import record, replaying
from speech import checked, clip, join, said, silence, words

import whisperdec
from whisperdec.model.frame_reduction import CAREFUL
from whisperdec.model.replay import Replaying
from whisperdec.pipeline.recording.read_ahead import read_ahead

NAMES = ["train", "weather", "garden"]


@pytest.fixture(scope="module")
def twin(exact_model):
    return replaying(exact_model)


@pytest.fixture(scope="module")
def features(exact_model):
    return [exact_model.encode(clip(name)) for name in NAMES]


def no_commas(logits, state):
    logits[:, 11] = -float(logits.abs().max().clamp(max=1e9))  # This waits for the device.
    return logits


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_tokens": 5},
        {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "best_of": 2, "max_tokens": 12},
        {"beam_size": 2, "max_tokens": 12},
        {"processors": [no_commas], "max_tokens": 12},
        {"accept_pattern": "264 *"},
        {"hotwords": "Lundon", "ban": "cold", "logit_bias": {11: -3}, "max_tokens": 12}
        | {"repeat_penalty": 1.3, "no_repeat_ngram_size": 2, "ignore_eos": True},
    ],
)
def test_replayed_steps_give_the_same_tokens(exact_model, twin, features, options):
    prompt = exact_model.tokenizer.special.start_sequence("en", "transcribe")
    wanted, got = (
        m.generate(features, prompt, batch_size=3, **options) for m in (exact_model, twin)
    )
    assert got == wanted
    for ours, theirs in zip(got, wanted, strict=True):
        assert ours.stop_reason == theirs.stop_reason
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-3)


def test_the_whole_pipeline_runs_on_replays(twin):
    sources = [join(clip("train"), silence(5), clip("weather")), clip("train")]
    long, short = map(checked, twin.transcribe_many(sources, words=True, batch_size=2))
    assert (words(long.text), words(short.text)) == (said("train", "weather"), said("train"))
    assert long.segments[-1].start == pytest.approx(8.2, abs=0.3)


def test_a_function_is_recorded_once_for_each_shape():
    calls, runner = [], Replaying(record)

    def double(x):
        calls.append(len(x))
        return [2 * x]

    results = [
        runner.run("double", double, torch.full([size], n)) for n, size in enumerate([2, 2, 3, 2])
    ]
    assert [result[0].tolist() for result in results] == [[0, 0], [2, 2], [4, 4, 4], [6, 6]]
    assert set(calls) == {2, 3} and calls.count(2) == calls.count(3)


def test_the_stand_in_refuses_a_wait_for_the_device():
    with pytest.raises(AssertionError, match="within a graph"):
        Replaying(record).run("waits", lambda x: [x[: int(x.sum())]], torch.ones(2))


def test_batches_and_windows_come_in_a_few_sizes():
    assert {len(Replaying(record).padded(range(n))) for n in range(1, 65)} == {
        2**n for n in range(7)
    }
    in_fixed_shape = {frames: CAREFUL.in_fixed_shape(frames) for frames in range(1, 1501)}
    assert len(set(in_fixed_shape.values())) == 4
    assert all(kept >= frames for frames, (kept, _) in in_fixed_shape.items())


def test_reading_ahead_keeps_order_and_errors_and_lets_go():
    def items():
        yield from (threading.current_thread(), 1, 2)
        raise whisperdec.AudioError("late")

    with read_ahead(items()) as ahead:
        thread = next(ahead)
        assert (thread is not threading.current_thread(), next(ahead), next(ahead)) == (True, 1, 2)
        with pytest.raises(whisperdec.AudioError, match="late"):
            next(ahead)
    assert not thread.is_alive()


def test_graphs_are_refused_on_a_cpu():
    with pytest.raises(whisperdec.OptionError, match="needs a CUDA device"):
        whisperdec.load("tiny", device="cpu", cuda_graphs=True)
