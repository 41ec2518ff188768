"""Finding runs of words that sound like one of some spellings."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from whisperdec.timing.matching import bare
from whisperdec.timing.words import TimedWord
from whisperdec.wordbreak import split_words

LIKE_DOUBTFUL, LIKE_CERTAIN = 0.75, 0.95
"""The least likeness that counts, for a word with a probability of 0 and for one of 1."""
EXTRA_WORDS = 2
"""A name may have been taken for this many more words than it has."""

_ENDS = ("", "s", "es", "d", "ed", "ing")
"""Suffixes with which a word still counts as having the wanted spelling."""
_PARTS = re.compile(r"(\W*)(.*?)((?:['’]s)?\W*)", re.DOTALL)
_NEAR_SOUNDS = str.maketrans("bdgcqvzjyeou", "ptkkkfsiiiaa", "h")


class Alike(NamedTuple):
    start: int
    stop: int
    text: str
    """The run in the other spelling, with its own space and punctuation."""
    likeness: float


def sounding_like(spellings: Sequence[str], words: Sequence[TimedWord]) -> list[Alike]:
    """The runs of `words` that sound like a spelling but lack it, the most alike first."""
    sounds, longest = _keys(spellings)
    texts = {
        (start, stop): _parts("".join(word.text for word in words[start:stop]))
        for start in range(len(words))
        for stop in range(start + 1, min(start + longest + EXTRA_WORDS, len(words)) + 1)
        if not any(word.ends_clause for word in words[start : stop - 1])
    }
    runs = list(texts)
    own = [_sound(core) for _, core, _ in texts.values()]
    table = process.cdist(own, sounds, scorer=Indel.normalized_similarity)
    found, right, claimed = [], set[int](), set[tuple[int, int]]()
    # A word belongs to the run that is most like a spelling, and of equals to the shortest.
    pairs = np.argwhere(table >= LIKE_DOUBTFUL).tolist()
    for row, column in sorted(pairs, key=lambda p: (-table[*p], runs[p[0]][1] - runs[p[0]][0])):
        (start, stop), likeness = runs[row], float(table[row, column])
        (lead, core, trail), (opening, wanted, ending) = (
            texts[start, stop],
            _parts(spellings[column]),
        )
        places = {(word, column) for word in range(start, stop)}
        probability = min(word.probability for word in words[start:stop])
        needed = LIKE_DOUBTFUL + (LIKE_CERTAIN - LIKE_DOUBTFUL) * probability
        forms = (stem + end for stem in (wanted, wanted[:1].upper() + wanted[1:]) for end in _ENDS)
        if core in forms and trail.startswith(ending):
            right.update(range(start, stop))
        elif likeness >= needed and claimed.isdisjoint(places):
            text = lead.removesuffix(opening) + spellings[column] + trail.removeprefix(ending)
            found.append(Alike(start, stop, text, likeness))
        claimed |= places
    return [each for each in found if not right.issuperset(range(each.start, each.stop))]


@lru_cache(maxsize=16)
def _keys(spellings: Sequence[str]) -> tuple[list[str], int]:
    return list(map(_sound, spellings)), max(len(split_words(each)) for each in spellings)


def _parts(text: str) -> tuple[str, ...]:
    """The marks before some words, the words, and the marks or possessive after them."""
    found = _PARTS.fullmatch(text)
    assert found
    return found.groups()


def _sound(text: str) -> str:
    """A rough phonetic key, in which Latin letters that are easily confused are the same."""
    letters = bare(unicodedata.normalize("NFKD", text)).replace("ph", "f").replace("x", "ks")
    return re.sub(r"(.)\1+", r"\1", letters.translate(_NEAR_SOUNDS))
