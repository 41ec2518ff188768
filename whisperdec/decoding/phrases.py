"""Processors that favour or ban spellings, however the model cuts them into tokens.

A phrase is matched by its bytes. Each token has a polynomial hash, from which a few tensor
operations give the hash of every short ending of a row's text, to be looked up among the phrases'
beginnings. Timestamps have no bytes, so a phrase matches across them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor

from whisperdec.decoding.state import NO_TOKEN, State
from whisperdec.decoding.tables import Tables
from whisperdec.tokenizer import Tokenizer
from whisperdec.wordbreak import split_words

BASE, MODULUS = 0x9E3779B97F4A7C15, 2**64
FOREIGN = 0x2545F4914F6CDD1D
"""The hash of any token that is part of no phrase."""

MOST_TOKENS = 24
"""How far back a phrase's beginning is sought."""

TELLING_BYTES = 5
"""With its space. Less of a hotword than this begins too many other words to be favoured."""
FIRST_SHARE, LATER_SHARE = 0.2, 0.5
"""Of the boost, for the token that gets that far and for each one after it."""
JOINING_MARKS = ',.;:!?-"(—“'
"""A model that may not write a word tries it without its space, after one of these."""


@dataclass(frozen=True)
class _Spellings(Tables):
    phrases: Sequence[str]
    tokenizer: Tokenizer

    any_case = False
    leads = " "
    """What may come before a phrase."""

    def rule(self, before: bytes, piece: bytes, phrase: bytes) -> float:
        """What a token gains by adding `piece` to the beginning of a phrase."""
        raise NotImplementedError

    def build(self) -> list[Tensor]:
        ids = _ids_by_bytes(self.tokenizer, self.any_case)
        hashes = np.zeros((2, self.tokenizer.special.vocab_size + 1), np.uint64)
        hashes[0, : self.tokenizer.special.eot], hashes[1] = FOREIGN, 1
        hashes[:, NO_TOKEN] = _hash(b" "), BASE  # so that a window's first word needs no space
        gains = defaultdict[bytes, dict[int, float]](dict)
        for phrase in self._forms():
            for before, piece in _cuts(phrase):
                for token in ids.get(piece, ()):
                    hashes[:, token] = _hash(piece), pow(BASE, len(piece), MODULUS)
                    if gain := self.rule(before, piece, phrase):
                        gains[before][token] = max(gain, gains[before].get(token, gain))
        anywhere = gains.pop(b"", {})
        return [
            torch.from_numpy(hashes.view(np.int64)),
            torch.tensor(list(anywhere), dtype=torch.long),
            torch.tensor(list(anywhere.values()), dtype=torch.float32),
            *_by_hash(gains),
        ]

    def gains(self, state: State, device: torch.device) -> tuple[Tensor, Tensor]:
        """Tokens [rows, some] and what each gains. A token may come more than once."""
        hashes, first_tokens, first_gains, beginnings, tokens, gains = self.on(device)
        own, shift = hashes[:, state.tokens[:, -MOST_TOKENS:].flip(1)]
        after = torch.cat([torch.ones_like(shift[:, :1]), shift[:, :-1]], dim=1).cumprod(dim=1)
        endings = (own * after).cumsum(dim=1)
        found = torch.searchsorted(beginnings, endings).clamp_(max=len(beginnings) - 1)
        # A timestamp would find the same ending a second time.
        matched = (beginnings[found] == endings) & (own != 0)
        found_gains = torch.where(matched[:, :, None], gains[found], 0.0)
        rows = len(state.tokens)
        return (
            torch.cat([first_tokens.expand(rows, -1), tokens[found].flatten(1)], dim=1),
            torch.cat([first_gains.expand(rows, -1), found_gains.flatten(1)], dim=1),
        )

    def _forms(self) -> Iterator[bytes]:
        for phrase in self.phrases:
            cased = {phrase, phrase[0].upper() + phrase[1:]}
            if self.any_case:
                cased |= {phrase.lower(), phrase.upper(), phrase.title(), phrase.capitalize()}
            # Where words are not set off by spaces, a phrase can begin anywhere.
            unspaced = len(split_words(phrase[0] * 2)) > 1
            for text in cased:
                for lead in (" ", "") if unspaced else self.leads:
                    form = (lead + text).encode(errors="replace")
                    yield form.lower() if self.any_case else form


@dataclass(frozen=True)
class Hotwords(_Spellings):
    """Favours each token that carries on one of the spellings, in windows that hold speech."""

    boost: float

    def rule(self, before: bytes, piece: bytes, phrase: bytes) -> float:
        if len(before) >= TELLING_BYTES:
            return self.boost * LATER_SHARE
        telling = len(before + piece) >= min(TELLING_BYTES, len(phrase))
        return self.boost * FIRST_SHARE * telling

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        tokens, gains = self.gains(state, logits.device)
        boosted = logits.gather(1, tokens) + gains * (state.speech_end > 0)[:, None]
        return logits.scatter_reduce_(1, tokens, boosted, "amax")


@dataclass(frozen=True)
class BanPhrases(_Spellings):
    """Rules out each token that would complete one of the phrases, in any case."""

    any_case = True
    leads = " " + JOINING_MARKS

    def rule(self, before: bytes, piece: bytes, phrase: bytes) -> float:
        return -torch.inf if before + piece == phrase else 0.0

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        return logits.scatter_add_(1, *self.gains(state, logits.device))


def _cuts(phrase: bytes) -> Iterable[tuple[bytes, bytes]]:
    """Each run of bytes in a phrase, with what comes before it."""
    ends = range(len(phrase) + 1)
    return ((phrase[:start], phrase[start:end]) for end in ends for start in range(end))


def _hash(text: bytes) -> int:
    return reduce(lambda total, byte: (total * BASE + byte + 1) % MODULUS, text, 0)


def _by_hash(gains: dict[bytes, dict[int, float]]) -> list[Tensor]:
    """The beginnings' hashes in order, and for each a padded row of tokens and of gains."""
    gains = gains or {b"": {}}
    hashes = np.array(list(map(_hash, gains)), np.uint64).view(np.int64)
    shape = len(gains), max(map(len, gains.values()))
    tokens, amounts = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for row, own in enumerate(gains.values()):
        tokens[row, : len(own)], amounts[row, : len(own)] = list(own), list(own.values())
    return [torch.from_numpy(table[hashes.argsort()]) for table in (hashes, tokens, amounts)]


@lru_cache(maxsize=2)
def _ids_by_bytes(tokenizer: Tokenizer, any_case: bool) -> dict[bytes, list[int]]:
    ids = defaultdict[bytes, list[int]](list)
    for token in range(tokenizer.special.eot):
        piece = tokenizer.token_bytes(token)
        ids[piece.lower() if any_case else piece].append(token)
    return dict(ids)
