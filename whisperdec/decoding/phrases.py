"""Processors that favour or ban spellings, however the model cuts them into tokens.

A phrase is matched by its bytes. Each token has a polynomial hash, from which a few tensor
operations give the hash of every short ending of a row's text, to be looked up among the phrases'
beginnings. Timestamps have no bytes, so a phrase matches across them.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import accumulate, chain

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
"""How many tokens back a phrase's beginning is looked for."""
LONGEST_TOKEN = 33
"""The length in bytes of the longest token that holds a word."""

TELLING_BYTES = 5
"""Bytes of a hotword, with its space, before the boost starts. Fewer begin too many other words."""
FIRST_SHARE, LATER_SHARE = 0.2, 0.5
"""Shares of the boost: for the token that reaches `TELLING_BYTES`, and for each one after it."""
JOINING_MARKS = ',.;:!?-"(—“'
"""A model that may not write a word tries it without its space, after one of these."""


@dataclass(frozen=True)
class _Spellings(Tables):
    phrases: Sequence[str]
    tokenizer: Tokenizer

    any_case = False
    leads = " "
    """What may come before a phrase."""

    @abstractmethod
    def rule(self, start: int, end: int, length: int) -> float:
        """What a token gains by carrying a phrase of `length` bytes from `start` to `end`."""

    def build(self) -> list[Tensor]:
        ids = _ids_by_bytes(self.tokenizer, self.any_case)
        hashes = np.zeros((2, self.tokenizer.special.vocab_size + 1), np.uint64)
        hashes[0, : self.tokenizer.special.eot], hashes[1] = FOREIGN, 1
        hashes[:, NO_TOKEN] = _hash_and_shift(b" ")  # so that a window's first word needs no space
        gains = defaultdict[int, dict[int, float]](dict)  # by the hash of what comes before
        for phrase in set(self._forms()):
            for start, before in enumerate(accumulate(phrase[:-1], _extended, initial=0)):
                for end in range(start + 1, min(start + LONGEST_TOKEN, len(phrase)) + 1):
                    for token in ids.get(piece := phrase[start:end], ()):
                        hashes[:, token] = _hash_and_shift(piece)
                        if gain := self.rule(start, end, len(phrase)):
                            gains[before][token] = max(gain, gains[before].get(token, gain))
        _, *anywhere = _entries({0: gains.pop(0, {})})
        reach = torch.arange(max(map(len, gains.values()), default=0))
        return [torch.from_numpy(hashes.view(np.int64)), reach, *anywhere, *_entries(gains)]

    def gains(self, state: State, device: torch.device) -> tuple[Tensor, Tensor]:
        """Tokens [rows, some] and what each gains. A token may come more than once."""
        hashes, reach, first_tokens, first_gains, beginnings, tokens, gains = self.on(device)
        own, shift = hashes[:, state.tokens[:, -MOST_TOKENS:].flip(1)]
        after = torch.cat([torch.ones_like(shift[:, :1]), shift[:, :-1]], dim=1).cumprod(dim=1)
        endings = (own * after).cumsum(dim=1)
        # An ending's entries lie side by side, and no ending has more than `reach` of them.
        found = torch.searchsorted(beginnings, endings)[:, :, None] + reach
        found.clamp_(max=len(beginnings) - 1)
        found_gains = torch.where(beginnings[found] == endings[:, :, None], gains[found], 0.0)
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

    def rule(self, start: int, end: int, length: int) -> float:
        if start >= TELLING_BYTES:
            return self.boost * LATER_SHARE
        telling = end >= min(TELLING_BYTES, length)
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

    def rule(self, start: int, end: int, length: int) -> float:
        return -torch.inf if end == length else 0.0

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        return logits.scatter_add_(1, *self.gains(state, logits.device))


def _extended(hash: int, byte: int) -> int:
    return (hash * BASE + byte + 1) % MODULUS


@lru_cache(maxsize=2**14)
def _hash_and_shift(piece: bytes) -> tuple[int, int]:
    """The hash of `piece`, and the factor by which appending it multiplies an earlier hash."""
    return reduce(_extended, piece, 0), pow(BASE, len(piece), MODULUS)


def _entries(gains: dict[int, dict[int, float]]) -> list[Tensor]:
    """A hash, a token and a gain for each entry, in the order of the hashes."""
    hashes = np.array([key for key, own in gains.items() for _ in own], np.uint64).view(np.int64)
    tokens = np.fromiter(chain(*gains.values()), np.int64)
    amounts = np.fromiter(chain(*(own.values() for own in gains.values())), np.float32)
    return [torch.from_numpy(column[hashes.argsort()]) for column in (hashes, tokens, amounts)]


@lru_cache(maxsize=2)
def _ids_by_bytes(tokenizer: Tokenizer, any_case: bool) -> dict[bytes, list[int]]:
    ids = defaultdict[bytes, list[int]](list)
    for token in range(tokenizer.special.eot):
        piece = tokenizer.token_bytes(token)
        ids[piece.lower() if any_case else piece].append(token)
    return dict(ids)
