"""Beams, best-of and drafts."""

from dataclasses import replace

import pytest
import torch
import whisper
from speech import checked, clip, join, noise, said, silence, words

from whisperdec import Options
from whisperdec.audio.mel import window_mel
from whisperdec.decoding.passes import CacheAudio
from whisperdec.decoding.sampler import likeliest

# In noise the model hesitates, so beams overtake one another.
NOISY = [
    samples + noise(len(samples) / 16_000, 0.06) for samples in map(clip, ["train", "weather"])
]


def start(model):
    return model.tokenizer.special.start_sequence("en", "transcribe")


@pytest.mark.parametrize("samples", NOISY, ids=["train", "weather"])
@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 5},
        {"beam_size": 3, "patience": 2.0, "length_penalty": 0.6},
        {"beam_size": 4, "max_tokens": 8},
    ],
)
def test_beams_equal_openai_whispers(exact_model, openai_model, samples, options):
    theirs = {"sample_len" if name == "max_tokens" else name: v for name, v in options.items()}
    mel = window_mel(torch.from_numpy(samples), 80)
    wanted = whisper.decode(openai_model, mel, language="en", fp16=False, **theirs)
    features = exact_model.encode(samples)
    got = exact_model.generate(features, start(exact_model), preset="reference", **options)
    assert got == wanted.tokens
    assert sum(got.logprobs) / (len(got) + 1) == pytest.approx(wanted.avg_logprob, abs=1e-3)


def test_beams_do_not_depend_on_their_neighbours(model):
    features = list(map(model.encode, [*NOISY, clip("garden")]))
    together = model.generate(features, start(model), beam_size=3, batch_size=2)
    alone = [model.generate(each, start(model), beam_size=3) for each in features]
    assert [(t, t.logprobs) for t in together] == [(t, t.logprobs) for t in alone]


def test_beams_share_one_memory(model):
    one, five = (model.network.new_cache(2, lanes) for lanes in (1, 5))
    assert five.cross_caches[0].keys.shape == one.cross_caches[0].keys.shape
    assert five.self_caches[0].numel() == 5 * one.self_caches[0].numel()


def test_the_best_of_several_draws_is_likelier_than_one(model):
    features, options = model.encode(NOISY[0]), {"temperature": 1.0, "max_tokens": 20}
    gains = []
    for seed in range(4):
        one, best = (model.generate(features, best_of=n, seed=seed, **options) for n in (1, 4))
        gains.append(
            sum(best.logprobs) / len(best.logprobs) - sum(one.logprobs) / len(one.logprobs)
        )
    assert sum(gains) > 0


def test_the_accurate_preset_keeps_what_is_really_repeated(model):
    parts = [clip("train"), silence(0.4)] * 5 + [clip("weather"), silence(20)]
    result = checked(model.transcribe(join(*parts), preset="accurate", words=True))
    assert words(result.text) == said(*["train"] * 5, "weather")


@pytest.mark.parametrize(
    "spoil", [lambda t: t, lambda t: t[:4], lambda t: [*t[:5], 7, *t[6:]], lambda t: [*t, 7]]
)
def test_a_draft_saves_steps_and_changes_nothing(model, spoil):
    features, calls = model.encode(clip("weather")), []

    def count(logits, state):
        calls.append(len(logits))
        return logits

    def job(draft):
        yield CacheAudio(features.features)
        request = model.prompter(Options(processors=[count])).request(start(model), 0.0)
        return (yield replace(request, draft=draft))

    (plain,) = model.loop(Options()).results([lambda: job(())])
    steps = len(calls)
    assert list(model.loop(Options()).results([lambda: job(spoil(plain.tokens))])) == [plain]
    assert len(calls) - steps <= steps - 3


@pytest.mark.parametrize("seed", range(3))
def test_the_likeliest_tokens_are_topk(seed):
    logits = torch.randn(4, 51865, generator=torch.Generator().manual_seed(seed))
    logits[0, -3:] += 9
    logits[1, 2:], logits[2] = -torch.inf, -torch.inf
    tokens, logprobs = likeliest(logits, 6, fallback=77)
    wanted = logits.log_softmax(dim=1).topk(6)
    assert torch.equal(tokens[[0, 3]], wanted.indices[[0, 3]])
    assert torch.equal(logprobs[[0, 1, 3]], wanted.values[[0, 1, 3]])
    assert (tokens[2, 0], logprobs[2].tolist()) == (77, [0, *[-torch.inf] * 5])
