"""Hotwords that the decoder missed from their first token on.

A processor sees one token ahead, and a boost that is strong enough to start a rare name starts it
in many wrong places too. So words that sound like a hotword get a second look, in which the
decoder reads both spellings whole.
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

MOST_LOOKS = 12
FOLLOWING_TOKENS = 2
"""They show whether a spelling accounts for as much of the sound as it should."""
COMMON_SHARE = 0.5
"""Of the boost, against words that are common enough to have a token each."""


def respelled(
    words: list[TimedWord], encoded: EncodedWindow, language: str, first: int = 0
) -> Job[list[TimedWord]]:
    """The words, with hotwords in place of those from `first` on that sound like them.

    They must just have been timed, so that the KV cache holds them.
    """
    if not (hotwords := encoded.prompter.options.hotwords) or not words[first:]:
        return words
    looks = [each for each in sounding_like(hotwords, words) if each.start >= first][:MOST_LOOKS]
    places = [[word] for word in words]
    taken = set[int]()
    better = yield from _better(looks, words, encoded, language)
    for _, look, logprobs in sorted(better, reverse=True):
        if taken.isdisjoint(run := range(look.start, look.stop)):
            taken.update(run)
            old = words[look.start : look.stop]
            new = in_place_of(old, look.text, encoded.prompter.tokenizer, language, logprobs)
            places[look.start : look.stop] = [new, *[[]] * (len(run) - 1)]
    return list(chain(*places))


def _better(
    looks: Sequence[Alike], words: Sequence[TimedWord], encoded: EncodedWindow, language: str
) -> Job[list[tuple[float, Alike, list[float]]]]:
    """The spellings that win with their boost, each with its margin and log-probabilities."""
    better, prompter, eot = [], encoded.prompter, encoded.prompter.special.eot
    own = [[token for token in word.tokens if token < eot] for word in words]
    text, edges = [*chain(*own), eot], [0, *accumulate(map(len, own))]
    # From the last to the first, since each pass overwrites the KV cache after its place.
    for look in sorted(looks, reverse=True):
        start, stop = edges[look.start], edges[look.stop]
        before = [*prompter.prompt(language, timed=False), *text[:start]]
        after, spelled = text[stop:][:FOLLOWING_TOKENS], prompter.tokenizer.encode(look.text)
        if len(before) + max(len(spelled), stop - start) + len(after) > TEXT_POSITIONS:
            continue
        old = yield Logprobs(before, [*text[start:stop], *after], eot, cached=True)
        new = yield Logprobs(before, [*spelled, *after], eot, cached=True)
        common = all(sum(word.sounded) == 1 for word in words[look.start : look.stop])
        boost = prompter.options.hotword_boost * look.likeness**2 * (COMMON_SHARE if common else 1)
        if (margin := sum(new) - sum(old) + boost) > 0:
            better.append((margin, look, new))
    return better
