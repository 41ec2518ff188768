"""Matching a script's words to the *heard* ones, those the model wrote, in near-linear time.

Runs of three words pin the two texts together, and letters are compared only between the pins.
"""

import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from whisperdec.chinese import fold

NEAREST_REPEATS = 32
"""A phrase that recurs is sought at this many of its places, either side of the likeliest."""
SHORTEST_BLOCK = 3
"""The `size` from which letters in common count: three Latin ones, or one Han character."""
LEAST_REACH, MOST_REACH = 20, 600
"""Letters to compare at each end of the text between two pins."""

_Trigram = tuple[str, str, str]


class Match(NamedTuple):
    """A word of the script and a heard word, by their indices."""

    word: int
    heard: int
    size: int
    """The `size` of the letters that they share."""


class _Link(NamedTuple):
    word: int
    heard: int
    before: "_Link | None"


def bare(word: str) -> str:
    """A word as it is compared: its letters and digits, in one case and one Chinese script."""
    return fold("".join(filter(str.isalnum, unicodedata.normalize("NFKC", word).casefold())))


def size(letters: str) -> int:
    """The length in UTF-8 bytes, which follows speaking time better than characters do."""
    return len(letters.encode())


def match(script: Sequence[str], heard: Sequence[str]) -> list[Match]:
    """Matches between two lists of `bare` words, in the order of both."""
    middles = _common(_trigrams(script), _trigrams(heard))
    pins = list(_widened(middles, len(script), len(heard)))
    matches = [Match(word, other, size(script[word])) for word, other in pins]
    for (a, b), (c, d) in pairwise([(-1, -1), *pins, (len(script), len(heard))]):
        if c > a + 1 and d > b + 1:
            matches += _by_letters(_letters(script, a + 1, c), _letters(heard, b + 1, d))
    return sorted(matches)


def _trigrams(words: Sequence[str]) -> list[_Trigram]:
    """Each word with its neighbours."""
    return list(zip(["", *words], words, [*words[1:], ""], strict=False))


def _common(script: Sequence[_Trigram], heard: Sequence[_Trigram]) -> list[tuple[int, int]]:
    """A longest common subsequence, after Hunt and Szymanski.

    Taking the longest block first, as difflib does, would pair a chorus with the wrong repeat.
    """
    chains: list[_Link] = []  # of each length, the one that ends soonest
    for word, candidates in enumerate(_candidates(script, heard)):
        for other in reversed(candidates):
            length = bisect_left(chains, other, key=lambda link: link.heard)
            if length == len(chains) or other < chains[length].heard:
                before = chains[length - 1] if length else None
                chains[length : length + 1] = [_Link(word, other, before)]

    pins: list[tuple[int, int]] = []
    link = chains[-1] if chains else None
    while link:
        word, other, link = link
        # Of two equal places, the one that runs on into the next pin beats the sooner.
        if pins and pins[-1][0] == word + 1 and heard[pins[-1][1] - 1] == script[word]:
            other = pins[-1][1] - 1
        pins.append((word, other))
    return pins[::-1]


def _widened(middles: list[tuple[int, int]], *ends: int) -> Iterator[tuple[int, int]]:
    """The middle words of equal trigrams, and their neighbours where those are still free."""
    last = -1, -1
    for (word, other), limit in pairwise([*middles, ends]):
        for step in (-1, 0, 1):
            if last[0] < word + step < limit[0] and last[1] < other + step < limit[1]:
                yield (last := (word + step, other + step))


def _candidates(script: Sequence[_Trigram], heard: Sequence[_Trigram]) -> Iterator[list[int]]:
    """For each trigram of the script, where it was heard."""
    places = defaultdict(list)
    for place, trigram in enumerate(heard):
        places[trigram].append(place)
    totals, seen = Counter(script), Counter[_Trigram]()
    for trigram in script:
        found = places.get(trigram, [])
        likeliest = seen[trigram] * len(found) // totals[trigram]
        seen[trigram] += 1
        yield found[max(likeliest - NEAREST_REPEATS, 0) : likeliest + NEAREST_REPEATS]


def _letters(words: Sequence[str], start: int, stop: int) -> list[tuple[int, str]]:
    return [(index, letter) for index in range(start, stop) for letter in words[index]]


def _by_letters(script: list[tuple[int, str]], heard: list[tuple[int, str]]) -> Iterator[Match]:
    # Deep in a text much longer than the other, letters would agree only by chance.
    reach = min(LEAST_REACH + min(len(script), len(heard)), MOST_REACH)
    script, heard = (side[:reach] + side[reach:][-reach:] for side in (script, heard))
    ours, theirs = ("".join(letter for _, letter in side) for side in (script, heard))
    for a, b, length in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks():
        if size(ours[a : a + length]) >= SHORTEST_BLOCK:
            for (word, letter), (other, _) in zip(
                script[a : a + length], heard[b : b + length], strict=True
            ):
                yield Match(word, other, size(letter))
