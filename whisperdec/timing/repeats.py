"""Counting a digit or a word that is said many times in a row.

The model loses count after four or five, so the copies are counted in the audio instead: each
moment of the run finds the others that sound like it, and most must agree on their number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view

from whisperdec.timing.path import Scores
from whisperdec.timing.segments import in_place_of
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import TimedWord
from whisperdec.tokenizer import TIMESTAMP_STEP, Tokenizer

_RUN = regex.compile(
    r"""\b\d{1,3} (?:[,.]\d{3})+ \b (*SKIP)(*FAIL)    # thousands are not read digit by digit
    | (?<copy>(?<said>\d)) (?: (?<gap>\W*) (?<copy>\g<said>) ){4,}
    | \b (?<copy>(?<said>\p{L}+)) (?: (?<gap>\W+) (?<copy>\g<said>) \b ){4,}""",
    regex.VERBOSE | regex.IGNORECASE,
)
FEWEST_COPIES = 4
MOMENT, SHORTEST_COPY = 9, 6
"""Encoder frames in a *moment*, the unit that is compared, and the fewest between two copies."""
ALIKE, LEAST_SHARE = 0.5, 0.3
"""The cosine of a moment's closest matches, and the share of that which makes a copy."""
AGREEMENT = 0.3
"""The share of the run's louder moments that must give the same count."""
VOICED, VOICED_SHARE = 0.9, 0.25
"""The detector's probability that a share of the run must reach. It tires of repetition."""
RUN_SHARE = 0.85
"""A run lasts while its moments have a match that is this close, against the usual one."""


def recounted(
    words: Sequence[TimedWord], voice: Voice, tokenizer: Tokenizer, language: str
) -> list[TimedWord] | None:
    """`words` with each run as long as it is in the audio, or None if no run could be counted."""
    mended, counted = list(words), False
    encoded = voice.encoded.cpu().float().numpy()
    for first, stop, run, offset in reversed(list(_runs(words))):
        start, bounded = round(words[first].start / TIMESTAMP_STEP), stop < len(words)
        end = round(words[stop].start / TIMESTAMP_STEP) if bounded else len(voice.spectrum)
        if end - start < MOMENT + FEWEST_COPIES * SHORTEST_COPY:
            continue
        # A run that ends the text may have become a loop, which hides the speech after it.
        end = end if bounded else start + _length(encoded[start:])
        # Barks and knocks repeat too.
        if np.mean(voice.voiced[start:end] > VOICED) < VOICED_SHARE:
            continue
        if not (copies := _count(voice.spectrum[start:end], encoded[start:end])):
            continue
        counted, ends = True, run.ends("copy")
        # "Double seven" is one sound for two digits.
        if bounded and len(ends) / copies in (1, 2, 3):
            continue
        more = (run["gap"] + run["copy"]) * (copies - len(ends))
        old = [*words[first : stop - 1], replace(words[stop - 1], end=end * TIMESTAMP_STEP)]
        text = "".join(word.text for word in old)
        text = text[: ends[:copies][-1] - offset] + more + text[run.end() - offset :]
        mended[first:stop] = in_place_of(old, text, tokenizer, language)
    return mended if counted else None


def has_run(words: Sequence[TimedWord]) -> bool:
    return any(_runs(words))


def _runs(words: Sequence[TimedWord]) -> Iterator[tuple[int, int, "regex.Match[str]", int]]:
    """Each run's first word, the word after it, its match, and its first word's place in that."""
    edges, taken = [0, *accumulate(len(word.text) for word in words)], 0
    for run in _RUN.finditer("".join(word.text for word in words)):
        first, stop = np.searchsorted(edges, [run.start() + 1, run.end()]).tolist()
        # Two runs in one word cannot be told apart in time.
        if first > taken:
            yield first - 1, stop, run, edges[first - 1]
        taken = stop


def _count(spectrum: Scores, encoded: Scores) -> int | None:
    # The spectrum alone takes two syllables for two copies, and the encoder alone misses some.
    alike = (_likeness(spectrum) + _likeness(encoded)) / 2
    level = spectrum.mean(axis=1)[MOMENT // 2 :][: len(alike)]
    alike = alike[level > np.median(level)]
    padded = np.pad(alike, ((0, 0), (SHORTEST_COPY, SHORTEST_COPY)), constant_values=-1)
    highest = sliding_window_view(padded, 2 * SHORTEST_COPY + 1, axis=1).max(axis=2)
    peaks = np.where(alike >= highest, alike, 0)
    closest = np.sort(peaks)[:, -3, None]  # The closest of all is the moment itself.
    counts = ((peaks > LEAST_SHARE * closest) & (closest >= ALIKE)).sum(axis=1)
    votes = np.bincount(counts, minlength=FEWEST_COPIES + 1)
    count = FEWEST_COPIES + int(votes[FEWEST_COPIES:].argmax())
    return count if votes[count] > AGREEMENT * len(counts) else None


def _length(encoded: Scores) -> int:
    """The frames in the run that `encoded` begins with. The encoder tells words apart best."""
    earlier = np.tril(_likeness(encoded), -MOMENT).max(axis=1)
    repeating = np.flatnonzero(earlier >= RUN_SHARE * np.median(earlier))
    return min(int(repeating[-1]) + 2 * MOMENT, len(encoded))


def _likeness(frames: Scores) -> Scores:
    """The mean cosine between each two moments."""
    frames = (frames - frames.mean(axis=0)) / (frames.std(axis=0) + 1e-6)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True) + 1e-6
    cosines, length = frames @ frames.T, len(frames) - MOMENT + 1
    shifted = (cosines[i : i + length, i : i + length] for i in range(MOMENT))
    return np.asarray(sum(shifted) / MOMENT)
