"""Putting in hotwords that the decoder missed from their first token on.

A processor sees one token ahead, and a boost that is strong enough to start a rare name starts it
in many wrong places too. So words that sound like a hotword are rescored: the decoder prefills both
spellings whole, and the likelier wins.
"""

from collections.abc import Sequence
from itertools import accumulate, chain

from whisperdec.decoding.passes import Logprobs
from whisperdec.decoding.request import Job
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.timing.likeness import Alike, sounding_like
from whisperdec.timing.segments import in_place_of
from whisperdec.timing.words import TimedWord

MOST_CANDIDATES = 12
FOLLOWING_TOKENS = 2
"""Tokens scored after a spelling, which show whether it accounts for all of its sound."""
COMMON_SHARE = 0.5
"""The share of the boost that applies against words common enough to have a token each."""


def respelled(
    words: list[TimedWord], encoded: EncodedWindow, language: str, first: int = 0
) -> Job[list[TimedWord]]:
    """The words, with hotwords in place of those from `first` on that sound like them.

    They must just have been timed, so that the KV cache holds them.
    """
    if not (hotwords := encoded.prompter.options.hotwords) or not words[first:]:
        return words
    candidates = [each for each in sounding_like(hotwords, words) if each.start >= first][
        :MOST_CANDIDATES
    ]
    places = [[word] for word in words]
    taken = set[int]()
    better = yield from _better(candidates, words, encoded, language)
    for _, candidate, logprobs in sorted(better, reverse=True):
        if taken.isdisjoint(run := range(candidate.start, candidate.stop)):
            taken.update(run)
            old = words[candidate.start : candidate.stop]
            new = in_place_of(old, candidate.text, encoded.prompter.tokenizer, language, logprobs)
            places[candidate.start : candidate.stop] = [new, *[[]] * (len(run) - 1)]
    return list(chain(*places))


def _better(
    candidates: Sequence[Alike], words: Sequence[TimedWord], encoded: EncodedWindow, language: str
) -> Job[list[tuple[float, Alike, list[float]]]]:
    """The spellings that win with their boost, each with its margin and log-probabilities."""
    better, prompter, eot = [], encoded.prompter, encoded.prompter.special.eot
    own = [[token for token in word.tokens if token < eot] for word in words]
    text, edges = [*chain(*own), eot], [0, *accumulate(map(len, own))]
    # From the last to the first, since each pass overwrites the KV cache after its place.
    for candidate in sorted(candidates, reverse=True):
        start, stop = edges[candidate.start], edges[candidate.stop]
        before = [*prompter.prompt(language, timed=False), *text[:start]]
        after, spelled = text[stop:][:FOLLOWING_TOKENS], prompter.tokenizer.encode(candidate.text)
        if len(before) + max(len(spelled), stop - start) + len(after) > TEXT_POSITIONS:
            continue
        old = yield Logprobs(before, [*text[start:stop], *after], eot, cached=True)
        new = yield Logprobs(before, [*spelled, *after], eot, cached=True)
        common = all(sum(word.sounded) == 1 for word in words[candidate.start : candidate.stop])
        boost = (
            prompter.options.hotword_boost * candidate.likeness**2 * (COMMON_SHARE if common else 1)
        )
        if (margin := sum(new) - sum(old) + boost) > 0:
            better.append((margin, candidate, new))
    return better
