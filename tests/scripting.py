"""Transcribing built recordings, and making the model write what a test needs."""

import itertools

import torch
from speech import checked, join


def transcribe(model, *parts, **options):
    return checked(model.transcribe(join(*parts), words=True, **options))


def all_words(result):
    return [word for segment in result.segments for word in segment.words]


def scripted(tokens, when=lambda state: True):
    """A processor that makes the rows chosen by `when` write `tokens`, and then stop."""

    def processor(logits, state):
        script = torch.tensor([*tokens, state.special.eot])
        forced = torch.full_like(logits, -torch.inf)
        forced.scatter_(1, script[state.length.clamp(max=len(tokens))][:, None], 0.0)
        return torch.where(torch.as_tensor(when(state)).reshape(-1, 1), forced, logits)

    return processor


def spelled(model, *parts):
    """Tokens for a mix of times and texts."""
    tokenizer = model.tokenizer
    lists = (
        tokenizer.encode(p, leading_space=True)
        if isinstance(p, str)
        else [tokenizer.special.timestamp(p)]
        for p in parts
    )
    return list(itertools.chain(*lists))
