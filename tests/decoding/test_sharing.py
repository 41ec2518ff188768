"""One loop for many callers: threads, abandoned streams, errors and running out of memory."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest
import soundfile
import torch
from speech import RATE, clip, join, said, silence, words

from whisperdec import ModelError, Options
from whisperdec.decoding.batch import Batch
from whisperdec.pipeline.recording.state import Resumed

A, B, C = clip("weather"), clip("train"), clip("garden")
SIX_WINDOWS = join(*[A, silence(4), B, silence(4)] * 3)


@pytest.fixture
def on_step(monkeypatch):
    """Has a function called with each batch's number of windows, before its step."""

    def install(function, advance=Batch.advance):
        monkeypatch.setattr(Batch, "advance", lambda b: (function(len(b.searches)), advance(b)))

    return install


def test_threads_share_a_batch_and_get_their_serial_results(model, on_step):
    calls = [
        (C, {}),
        (C, {"language": "de"}),
        (join(A, B), {"initial_prompt": "Notes."}),
        (C, {"temperature": 0.7, "ban": "garden"}),
    ]
    serial = [model.transcribe(audio, **options) for audio, options in calls]
    sizes, together = [], threading.Barrier(len(calls))
    on_step(sizes.append)

    def call(audio, options):
        turns = model.turns([audio], Options(**options))
        next(turns)  # Its first window is now queued.
        together.wait()
        return [update for update in turns if update][-1].outcome

    with ThreadPoolExecutor(len(calls)) as pool:
        assert list(pool.map(call, *zip(*calls, strict=True))) == serial
    assert max(sizes) == 3


def test_a_short_call_does_not_wait_for_a_long_one(model):
    options = Options(batch_size=2, language="en")
    long, short = (model.turns([audio], options) for audio in (join(*[SIX_WINDOWS] * 4), B))
    updates = list(islice(long, 20))
    updates += [next(long) for _ in short]
    assert max(update.fraction for update in updates if update) < 0.25
    long.close()


def test_an_abandoned_stream_frees_its_slots_and_its_file(model, tmp_path):
    def is_open():
        return path in [link.resolve() for link in Path("/proc/self/fd").iterdir()]

    soundfile.write(path := tmp_path / "long.wav", join(*[SIX_WINDOWS] * 4), RATE)
    loop, stream = model.loop(Options(batch_size=3)), model.stream(path, batch_size=3)
    gc.disable()
    try:
        next(stream)
        assert loop.load and is_open()
        del stream
        assert (loop.load, is_open()) == (0, False)
    finally:
        gc.enable()


def test_an_error_reaches_only_the_call_that_caused_it(model):
    faulty = model.turns([A], Options(processors=[lambda logits, state: 1 / 0]))
    next(faulty)
    assert words(model.transcribe(B).text) == said("train")
    with pytest.raises(ZeroDivisionError):
        list(faulty)


def test_an_interrupt_spoils_nothing_for_other_calls(model, on_step):
    wanted, interrupts = model.transcribe(C), [KeyboardInterrupt()]
    other = model.turns([C], Options())
    list(islice(other, 10))

    def interrupt(size):
        if interrupts:
            raise interrupts.pop()

    on_step(interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.transcribe(B)
    assert [update for update in other if update][-1].outcome == wanted


def out_of_memory_above(limit):
    def check(size):
        if size > limit:
            raise torch.OutOfMemoryError

    return check


def test_running_out_of_memory_halves_the_batch_and_loses_nothing(model, on_step):
    wanted = model.transcribe(SIX_WINDOWS)
    on_step(out_of_memory_above(2))
    assert model.transcribe(SIX_WINDOWS, batch_size=11) == wanted
    assert model.loop(Options(batch_size=11)).slots == 2


def test_the_batch_grows_again_once_memory_is_back(model, on_step, monkeypatch):
    long, options = join(*[SIX_WINDOWS] * 2), Options(batch_size=9)
    wanted, sizes = model.transcribe(long), []

    def short_of_memory_at_first(size):
        if model.loop(options).slots > 2 and not sizes:
            raise torch.OutOfMemoryError
        sizes.append(size)
        if len(sizes) == 3:  # while jobs are under way
            monkeypatch.setattr("whisperdec.decoding.loop.REGROW_AFTER", 0)

    on_step(short_of_memory_at_first)
    assert model.transcribe(long, batch_size=9) == wanted
    assert sizes[0] == 2 < max(sizes)
    assert model.loop(options).slots == 9


def test_no_memory_for_one_window_is_a_clear_error(model, on_step):
    on_step(out_of_memory_above(0))
    with pytest.raises(ModelError, match="no memory left"):
        model.transcribe(B, batch_size=7)


@pytest.mark.parametrize(
    "settings",
    [{}, {"condition_on_previous_text": True, "prefix": "Tomorrow"}, {"preset": "reference"}],
)
def test_a_recording_resumes_from_its_results(model, settings):
    options = Options(**settings)
    *updates, last = model.updates([SIX_WINDOWS], options)
    results = [update.result for update in updates if update.result]
    for done in (1, len(results)):
        *rest, resumed = model.updates([Resumed(SIX_WINDOWS, results[:done])], options)
        assert resumed.outcome == last.outcome
        assert [update.result for update in rest if update.result] == results[done:]
