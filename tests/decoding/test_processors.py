"""The timestamp rules and the suppressors, on made-up logits and with no model."""

import random

import pytest
import torch
from whisper import decoding as openai
from whisper.tokenizer import get_tokenizer

from whisperdec.decoding import State
from whisperdec.decoding import timestamps as rules
from whisperdec.decoding.suppression import SuppressBlank, SuppressTokens
from whisperdec.tokenizer import SpecialTokens

SPECIAL = SpecialTokens(51865)
EOT, TEXT = SPECIAL.eot, 1000
at = SPECIAL.timestamp


def allowed(rule, history, **ends):
    logits = rule(torch.zeros(1, SPECIAL.vocab_size), State.of(SPECIAL, [history], **ends))
    return set(logits[0].isfinite().nonzero()[:, 0].tolist())


def times(first, last):
    return set(range(at(first), at(last) + 1))


EVERYTHING = set(range(SPECIAL.vocab_size))


def test_notimestamps_is_banned():
    assert EVERYTHING - allowed(rules.timestamps_are_on, [at(0)]) == {SPECIAL.no_timestamps}


def test_the_first_token_is_an_early_timestamp():
    assert allowed(rules.StartsWithTimestamp(0.5), []) == times(0, 0.5)
    assert allowed(rules.StartsWithTimestamp(0.5), [at(0)]) == EVERYTHING


@pytest.mark.parametrize(
    ("history", "banned"),
    [
        ([at(0)], times(0, 30)),
        ([at(0), TEXT], set()),
        ([at(0), TEXT, at(2)], set(range(EOT))),
        ([at(0), TEXT, at(2), at(2)], times(0, 30)),
    ],
)
def test_timestamps_come_in_pairs(history, banned):
    assert EVERYTHING - allowed(rules.timestamps_come_in_pairs, history) == banned


@pytest.mark.parametrize(
    ("history", "banned"),
    [([], set()), ([at(1), TEXT], times(0, 1)), ([at(1), TEXT, at(2)], times(0, 1.98))],
)
def test_timestamps_never_go_back(history, banned):
    assert EVERYTHING - allowed(rules.timestamps_never_go_back, history) == banned


def test_timestamps_stay_within_the_audio():
    left = allowed(rules.timestamps_stay_within_audio, [at(0), TEXT], audio_end=7.29)
    assert EVERYTHING - left == times(7.32, 30)


def test_the_last_timestamp_inherits_the_probability_of_later_ones():
    logits = torch.randn(1, SPECIAL.vocab_size, generator=torch.Generator().manual_seed(0))
    before = logits[0, at(7.3) :].logsumexp(0)
    rules.timestamps_stay_within_audio(logits, State.of(SPECIAL, [[at(0), TEXT]], audio_end=7.29))
    assert logits[0, at(7.3)] == pytest.approx(before)


@pytest.mark.parametrize(("speech_end", "may_end"), [(29.0, False), (21.2, True), (0.0, True)])
def test_a_window_does_not_end_while_speech_remains(speech_end, may_end):
    left = allowed(rules.speech_is_finished, [at(0), TEXT, at(21)], speech_end=speech_end)
    assert (EOT in left) == may_end


@pytest.mark.parametrize(("text_logit", "forced"), [(7.0, True), (7.5, False)])
def test_timestamps_win_together(text_logit, forced):
    logits = torch.zeros(1, SPECIAL.vocab_size)  # 1501 timestamps weigh log(1501) = 7.31
    logits[0, TEXT] = text_logit
    rules.likely_timestamp_wins(logits, State.of(SPECIAL, [[at(0), TEXT]]))
    assert (logits.argmax() >= SPECIAL.first_timestamp) == forced


def test_suppression():
    assert EVERYTHING - allowed(SuppressBlank(220), []) == {220, EOT}
    assert allowed(SuppressBlank(220), [at(0)]) == EVERYTHING
    assert EVERYTHING - allowed(SuppressTokens([5, 9]), [at(0)]) == {5, 9}


def random_history(rng):
    steps = sorted(rng.choices(range(1501), k=rng.randrange(7)))
    stamps = iter(SPECIAL.first_timestamp + step for step in steps)
    draws = (next(stamps, TEXT) if rng.random() < 0.5 else rng.randrange(EOT) for _ in range(9))
    return list(draws)[: rng.randrange(10)]


def random_logits(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    logits = 3 * torch.randn(rows, SPECIAL.vocab_size, generator=generator)
    logits[:, SPECIAL.first_timestamp :] += 3 * torch.randn(rows, 1, generator=generator)
    return logits


@pytest.mark.parametrize("seed", range(10))
def test_the_stack_equals_openai_whispers_filters(model, seed):
    rng, tokenizer = random.Random(seed), get_tokenizer(multilingual=True)
    histories = [random_history(rng) for _ in range(24)]
    ours = random_logits(len(histories), seed)
    theirs = ours.clone()
    state = State.of(SPECIAL, histories)
    for processor in model.default_stack(preset="reference"):
        ours = processor(ours, state)

    control = "transcribe", "translate", "sot", "sot_prev", "sot_lm", "no_speech"
    suppressed = [*tokenizer.non_speech_tokens, *(getattr(tokenizer, name) for name in control)]
    filters = [
        openai.SuppressBlank(tokenizer, 1),
        openai.SuppressTokens(suppressed),
        openai.ApplyTimestampRules(tokenizer, 1, 50),
    ]
    for row, history in zip(theirs, histories, strict=True):
        for rule in filters:
            rule.apply(row[None], torch.tensor([[SPECIAL.sot, *history]]))
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_stack_always_leaves_a_choice(model, seed):
    rng, stack = random.Random(seed), model.default_stack(max_initial_timestamp=seed / 4)
    audio_ends = [rng.choice([0.001, 0.02, 0.7, 30.0, rng.uniform(0, 30)]) for _ in range(16)]
    state = State.of(SPECIAL, [[]] * 16, audio_ends, [rng.choice([0, e]) for e in audio_ends])
    for step in range(20):
        logits = random_logits(16, 100 * seed + step)
        logits[:, EOT] -= 100
        for processor in stack:
            logits = processor(logits, state)
        assert logits.amax(dim=1).isfinite().all()
        state = state.after(logits.argmax(dim=1))
