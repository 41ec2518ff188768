"""The loop batches every kind of request, and a job's result does not depend on its batch."""

import copy
from concurrent.futures import Future
from functools import partial

import pytest
from speech import clip, join, silence

from whisperdec.decoding.loop import Loop
from whisperdec.decoding.passes import Encode, NextLogits
from whisperdec.decoding.request import Fork, Wait
from whisperdec.decoding.search import Begin
from whisperdec.model.pacing import ON_CUDA, Pacing
from whisperdec.options import Options
from whisperdec.pipeline.recording.state import Resumed
from whisperdec.timing.attention import Align

A, B, C = clip("weather"), clip("train"), clip("garden")
LONG = join(C, A, B, C, silence(4), B, silence(4), A)


def paced(model, pacing):
    twin = copy.copy(model)
    twin.network = copy.copy(model.network)
    twin.network.pacing = pacing
    return twin


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch, by the kind of its requests."""
    sizes = {kind: [] for kind in (Encode, NextLogits, Begin, Align)}
    for kind, seen in sizes.items():

        def run(requests, slots, run=kind.run, seen=seen):
            seen.append(len(requests))
            return run(requests, slots)

        monkeypatch.setattr(kind, "run", staticmethod(run))
    return sizes


@pytest.mark.parametrize("options", [{}, {"language": "en"}, {"multilingual": True}])
def test_each_stage_is_batched_as_the_back_end_asks(model, batches, options):
    def transcribed(sizes):
        for seen in batches.values():
            seen.clear()
        twin = paced(model, Pacing(sizes))
        return list(twin.transcribe_many([LONG, A, A, A, A], words=True, **options))

    alone = transcribed((1, 1, 1))
    assert [max(seen) for seen in batches.values()] == [1, 1, 1, 1]
    assert transcribed((3, 4, 2)) == alone
    assert [max(seen) for seen in batches.values()] == [3, 4, 4, 2]


def test_alignment_and_scoring_are_batched_too(model, batches):
    script, twin = model.transcribe(LONG).text, paced(model, ON_CUDA)
    assert twin.score(LONG, script) == model.score(LONG, script)
    batches[Align].clear()
    assert twin.align(LONG, script) == model.align(LONG, script)
    assert max(batches[Align]) > 1


def numbered(number, before=()):
    yield Wait(before)
    return number


def summed(numbers):
    others = yield Fork([partial(numbered, number) for number in numbers])
    return sum((yield Wait(others, keep_slot=False)))


@pytest.mark.parametrize("slots", [1, 2, 8])
def test_a_job_can_fork_more_jobs_than_there_are_slots(model, slots):
    loop = Loop(model.network, model.threads, slots)
    assert list(loop.results(partial(summed, range(n)) for n in (5, 0, 3))) == [10, 0, 3]
    assert loop.load == 0


def test_cancelling_a_job_gives_up_those_that_it_forked(model):
    def job():
        yield Wait((yield Fork([partial(numbered, 1, [Future()])] * 3)))

    loop = Loop(model.network, model.threads, 2)
    outcome = loop.submit(job, owner=None)
    loop.advance()
    assert loop.load == 4
    outcome.cancel()
    assert loop.load == 0


def test_an_error_in_a_forked_job_reaches_the_caller(model):
    def job():
        yield Wait((yield Fork([lambda: 1 / 0])), keep_slot=False)

    with pytest.raises(ZeroDivisionError):
        list(Loop(model.network, model.threads, 1).results([job]))


def test_resuming_while_reading_ahead_writes_nothing_twice(model):
    twin = paced(model, Pacing(readers=2))
    *updates, last = twin.updates([LONG], Options())
    results = [update.result for update in updates if update.result]
    assert results[0].overlapped
    for count in range(len(results) + 1):
        *_, resumed = twin.updates([Resumed(LONG, results[:count])], Options())
        assert resumed.outcome == last.outcome
