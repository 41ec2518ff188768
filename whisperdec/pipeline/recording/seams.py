"""Joining windows that were cut within a sentence.

The model finishes a window's last sentence, whatever follows: with a full stop, and at times with
words of its own. So the next window decodes the last few words again, as a lead-in, and decides.
"""

from collections.abc import Sequence
from dataclasses import replace

import regex

from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.records import Segment, Word
from whisperdec.timing.matching import bare
from whisperdec.tokenizer import Tokenizer
from whisperdec.wordbreak import ends_sentence

SAME_WORD = 0.5
"""Seconds by which two windows' ends for one word may differ."""
_CLOSING = regex.compile(r"[[\s\p{P}]--[%&@\#]]*$", regex.VERSION1)


class Seams:
    """Holds back a window's last segment until the next window shows how to punctuate its end."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._held: list[Segment] = []

    def released(self, result: WindowResult) -> Sequence[Segment]:
        held = [self._mended(segment, result.lead_in) for segment in self._held]
        count = len(result.segments) - result.overlapped
        self._held = list(result.segments[count:])
        return [*held, *result.segments[:count]]

    def _mended(self, segment: Segment, again: Word | None) -> Segment:
        words, last = list(segment.words), segment.words[-1]
        if not again or abs(again.end - last.end) > SAME_WORD:
            return segment
        if not ends_sentence(again.word):
            near = (n for n, word in enumerate(words, 1) if again.end - word.end <= SAME_WORD)
            same = [n for n in near if bare(words[n - 1].word) == bare(again.word)]
            words = words[: same[-1]] if same else words
        # Which mark ends a sentence is better known from the whole of it.
        if ends_sentence(again.word) != ends_sentence(words[-1].word):
            mended = _parted(words[-1].word)[0] + _parted(again.word)[1]
            words[-1] = replace(words[-1], word=mended)
        if tuple(words) == segment.words:
            return segment
        text = "".join(word.word for word in words)
        tokens = self._tokenizer.in_place_of(segment.tokens, text)
        return replace(segment, end=words[-1].end, text=text, words=tuple(words), tokens=tokens)


def _parted(word: str) -> tuple[str, str]:
    """Split a word into its body and its closing punctuation."""
    stem = _CLOSING.sub("", word)
    return stem, word[len(stem) :]
