import itertools
from collections import Counter

import pytest
import torch

from whisperdec.decoding.sampler import Sampler, Sampling
from whisperdec.decoding.stopping import surplus_tokens

PROBABILITIES = torch.tensor([0.05, 0.4, 0.0, 0.1, 0.3, 0.15])
FALLBACK = 2


def sample(rows, logits, step=0):
    return Sampler.of(rows)(logits, torch.full((len(rows),), step), FALLBACK)


def exact(temperature, top_k, top_p):
    weights = {t: p ** (1 / temperature) for t, p in enumerate(PROBABILITIES.tolist()) if p}
    ranked = sorted(weights, key=weights.get, reverse=True)[: top_k or None]
    mass = list(itertools.accumulate(weights[token] for token in ranked))
    count = next(n for n, held in enumerate(mass, start=1) if held >= top_p * mass[-1])
    return {token: weights[token] / mass[count - 1] for token in ranked[:count]}


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("top_k", [0, 1, 3])
@pytest.mark.parametrize("top_p", [0.0, 0.75, 1.0])
def test_draws_follow_the_exact_distribution(temperature, top_k, top_p):
    rows = [Sampling(temperature, top_k, top_p, (seed,)) for seed in range(3000)]
    tokens, _ = sample(rows, PROBABILITIES.log().repeat(len(rows), 1))
    shares = {token: count / len(rows) for token, count in Counter(tokens.tolist()).items()}
    assert shares == pytest.approx(exact(temperature, top_k, top_p), abs=0.03)


def test_greedy_is_the_argmax_with_its_log_probability():
    logits = torch.randn(9, 51865, generator=torch.Generator().manual_seed(0))
    logits[0, -1] = 9
    tokens, logprobs = sample([Sampling()] * 9, logits)
    assert torch.equal(tokens, logits.argmax(dim=1))
    assert torch.allclose(logprobs, logits.log_softmax(dim=1).amax(dim=1))


def test_a_rows_draws_do_not_depend_on_its_neighbours():
    logits = torch.randn(3, 500, generator=torch.Generator().manual_seed(0))
    rows = [Sampling(), Sampling(1.0, seed=(7,)), Sampling(0.7, top_k=5, seed=(8,))]
    for step in range(20):
        together = sample(rows, logits, step)[0].tolist()
        assert together == [sample([r], logits[[i]], step)[0].item() for i, r in enumerate(rows)]


@pytest.mark.parametrize("value", [-torch.inf, torch.nan])
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_a_row_with_nothing_to_choose_gets_the_fallback(value, temperature):
    tokens, logprobs = sample([Sampling(temperature)], torch.full((1, 6), value))
    assert (tokens.item(), logprobs.item()) == (FALLBACK, 0.0)


@pytest.mark.parametrize(
    ("text", "surplus"),
    [
        ([9, *[1, 2] * 11], 0),
        ([9, *[1, 2] * 12], 22),
        ([*range(10)] * 2, 0),
        ([99, *[*range(10)] * 3], 20),
        ([*range(100)], 0),
    ],
)
def test_loops_are_noticed_as_they_start(text, surplus):
    assert surplus_tokens(text) == surplus
