"""Whole models on a GPU, against float32 on the CPU."""

import pytest
import torch
from speech import checked, clip, join, silence, text, words

import whisperdec

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

CLIPS = [clip(name) for name in ("train", "weather", "garden")]
SOURCES = [*CLIPS, join(*CLIPS, silence(4), *CLIPS, *CLIPS)]


@pytest.fixture(
    scope="module",
    params=[(p, graphs) for p in ("float16", "bfloat16") for graphs in (False, True)],
    ids=str,
)
def gpu_model(request):
    precision, graphs = request.param
    last = f"cuda:{torch.cuda.device_count() - 1}"
    return whisperdec.load("tiny", device=last, precision=precision, cuda_graphs=graphs)


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 1}, {"preset": "accurate"}, {"processors": [lambda logits, _: logits]}],
)
def test_words_and_times_follow_float32(gpu_model, exact_model, options):
    results = (m.transcribe_many(SOURCES, words=True, **options) for m in (exact_model, gpu_model))
    for wanted, got in zip(*results, strict=True):
        assert words(checked(got).text) == words(wanted.text)
        ends = [[word.end for s in each.segments for word in s.words] for each in (got, wanted)]
        assert torch.sub(*map(torch.tensor, ends)).abs().median() < 0.05


def test_the_other_calls_work(gpu_model, exact_model):
    ours, theirs = (m.score(CLIPS[0], text("train")) for m in (gpu_model, exact_model))
    assert ours.perplexity == pytest.approx(theirs.perplexity, abs=0.05)
    assert checked(gpu_model.align(CLIPS[0], text("train"))).text.strip() == text("train")
    assert words(gpu_model.transcribe(CLIPS[0], temperature=0.1).text) == words(text("train"))


def test_running_out_of_memory_loses_nothing(gpu_model):
    device, wanted = gpu_model.device, gpu_model.transcribe(SOURCES[-1]).text
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved(device) + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info(device)[1], device)
    try:
        assert words(gpu_model.transcribe(SOURCES[-1], batch_size=256).text) == words(wanted)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)
    assert gpu_model.loop(whisperdec.Options(batch_size=256)).slots < 256
