"""Timing a script against a recording that has been transcribed.

The first pass's transcript shows which window holds each word of the script, and those words are
then aligned there. Speech that the script leaves out is aligned too, so that no line stretches over
it.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from statistics import fmean

from whisperdec.audio.windows import Window
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.request import Job
from whisperdec.pipeline.alignment.forcing import Forcer, Given, split_at
from whisperdec.pipeline.script import MISMATCH, NOT_SPOKEN
from whisperdec.pipeline.window.prompting import without_all_caps
from whisperdec.records import Segment, Skipped, Word
from whisperdec.timing.coverage import LEFT_OUT_SPEECH
from whisperdec.timing.matching import bare, size
from whisperdec.timing.placing import Placer
from whisperdec.timing.segments import into_words
from whisperdec.timing.words import TimedWord
from whisperdec.tokenizer import Tokenizer
from whisperdec.transcript import Transcript

NOT_IN_SCRIPT = "not in the script"
LIKELY_LOGPROB = -2.5
"""The least mean log-probability of a spoken line's words, scaled by the share left unmatched."""
LEAST_PROBABILITY = 1e-6
FITTING_MATCH, FITTING_SPOKEN = 0.5, 0.9
"""A script fits if half of the shorter text, it or the first pass's, matches the other. Where the
model spells too badly for that, nearly all of the script must have been found likely.
"""

_Run = tuple[int | None, list[Word]]
"""Words in a row from one line, or from none."""


class Alignment:
    def __init__(
        self,
        lines: Sequence[str],
        heard: Transcript,
        tokenizer: Tokenizer,
        forcer: Forcer,
        loop: Loop,
        windows: Callable[[], Iterator[Window]],
    ) -> None:
        """`windows` cuts the recording afresh, in the same places as for `heard`."""
        self._lines, self._heard, self._forcer, self._windows = lines, heard, forcer, windows
        self._tokenizer, self._loop = tokenizer, loop
        by_line = [_words(" " + line, self._tokenizer, heard.language or "en") for line in lines]
        self._words = [(line, word) for line, words in enumerate(by_line) for word in words]
        self._heard_words = [(w, s.language or "en") for s in heard.segments for w in s.words]
        self._placer = Placer(
            [[word.text for word in words] for words in by_line],
            [word for word, _ in self._heard_words],
        )
        self._timed: dict[tuple[Given, ...], list[Word]] = {}

    def transcript(self) -> Transcript:
        runs = self._time(self._placer.shares)
        placed = _by_line(runs)
        spoken = {line for line, words in placed.items() if self._was_spoken(line, words)}
        if len(spoken) < len(placed):
            runs = self._time(spoken)  # now that nothing crowds the rest
        segments = {line: self._segment(words) for line, words in _by_line(runs).items()}
        skipped = sorted([*self._unspoken(segments), *_left_out(runs)], key=lambda s: s.start)
        notices = self._heard.notices + (() if self._fits(segments) else (MISMATCH,))
        return replace(
            self._heard, segments=tuple(segments.values()), skipped=tuple(skipped), notices=notices
        )

    def _fits(self, spoken: Collection[int]) -> bool:
        sizes = [size(bare(line)) for line in self._lines]
        shorter = min(sum(sizes), size(bare(self._heard.text)))
        matched = sum(sizes[line] * self._placer.shares[line] for line in spoken)
        likely = sum(sizes[line] for line in spoken)
        return matched > FITTING_MATCH * shorter or likely > FITTING_SPOKEN * sum(sizes)

    def _time(self, lines: Container[int]) -> list[_Run]:
        """Time those of `lines` that can be placed, and the speech between them."""
        placement = self._placer.place(lines)
        order: list[tuple[int, int | None, TimedWord]]
        order = [(home, *self._words[word]) for word, home in sorted(placement.homes.items())]
        for home in placement.unclaimed:
            word, language = self._heard_words[home]
            order += [(home, None, w) for w in _words(word.word, self._tokenizer, language)]
        order.sort(key=lambda entry: entry[0])
        timed = self._force([self._given(word, home) for home, _, word in order])
        pairs = zip((line for _, line, _ in order), timed, strict=True)
        return [(line, [w for _, w in run]) for line, run in groupby(pairs, key=lambda p: p[0])]

    def _given(self, word: TimedWord, home: int) -> Given:
        heard, language = self._heard_words[home]
        # The decoder follows its own spelling best. Without the full stop that it expects, it
        # looks for the next word at the end of this one.
        if bare(word.text) == bare(heard.word):
            own, *others = _words(heard.word, self._tokenizer, language)
            word = word if others else replace(own, text=word.text)
        return Given(word, (heard.start + heard.end) / 2, language)

    def _force(self, given: Sequence[Given]) -> Iterator[Word]:
        def job(window: Window) -> Job[list[Word]]:
            own = tuple(given[split_at(given, window.start) : split_at(given, window.end)])
            if own not in self._timed:
                self._timed[own] = yield from self._forcer.time(window, own)
            return self._timed[own]

        return chain.from_iterable(self._loop.results(partial(job, w) for w in self._windows()))

    def _was_spoken(self, line: int, words: Sequence[Word]) -> bool:
        logprob = fmean(math.log(word.probability + LEAST_PROBABILITY) for word in words)
        return logprob * (1 - self._placer.shares[line]) >= LIKELY_LOGPROB

    def _segment(self, words: Sequence[Word]) -> Segment:
        """A segment of `words`, with the language and scores of the first pass at that time."""
        start, end, text = words[0].start, words[-1].end, "".join(word.word for word in words)
        heard = self._heard.segments
        nearest = max(bisect_right(heard, (start + end) / 2, key=lambda s: s.start) - 1, 0)
        tokens = tuple(self._tokenizer.encode(text))
        return replace(
            heard[nearest], start=start, end=end, text=text, tokens=tokens, words=tuple(words)
        )

    def _unspoken(self, segments: dict[int, Segment]) -> Iterator[Skipped]:
        """Yield each unspoken line, spanning the time between the spoken lines on either side."""
        for before, after in pairwise([-1, *segments, len(self._lines)]):
            start = segments[before].end if before in segments else 0.0
            end = segments[after].start if after in segments else self._heard.duration
            for line in self._lines[before + 1 : after]:
                yield Skipped(start, end, NOT_SPOKEN, line)


def _words(text: str, tokenizer: Tokenizer, language: str) -> list[TimedWord]:
    """Split `text` into untimed words that join back to it exactly."""
    tokens = tokenizer.encode(without_all_caps(text))
    words = into_words(tokens, [0.0] * len(tokens), tokenizer, language)
    cuts = pairwise([0, *accumulate(len(word.text) for word in words)])
    return [replace(word, text=text[a:b]) for word, (a, b) in zip(words, cuts, strict=True)]


def _by_line(runs: Sequence[_Run]) -> dict[int, list[Word]]:
    lines: dict[int, list[Word]] = {}
    for line, words in runs:
        if line is not None:
            lines.setdefault(line, []).extend(words)
    return lines


def _left_out(runs: Sequence[_Run]) -> Iterator[Skipped]:
    for line, words in runs:
        if line is None and sum(word.end - word.start for word in words) >= LEFT_OUT_SPEECH:
            text = "".join(word.word for word in words)
            yield Skipped(words[0].start, words[-1].end, NOT_IN_SCRIPT, text)
