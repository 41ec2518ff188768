"""Joining windows that were cut within a sentence.

The model ends a window with a full stop, whatever follows. So the next window decodes the last few
words again, as a lead-in, and its punctuation for them is the one kept.
"""

from collections.abc import Sequence
from dataclasses import replace

import regex

from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.records import Segment, Word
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
        *words, last = segment.words
        if not again or abs(again.end - last.end) > SAME_WORD:
            return segment
        # Which mark ends a sentence is better known from the whole of it.
        if ends_sentence(again.word) == ends_sentence(last.word):
            return segment
        words.append(replace(last, word=_parted(last.word)[0] + _parted(again.word)[1]))
        text = "".join(word.word for word in words)
        tokens = self._tokenizer.in_place_of(segment.tokens, text)
        return replace(segment, text=text, words=tuple(words), tokens=tokens)


def _parted(word: str) -> tuple[str, str]:
    """Split a word into its body and its closing punctuation."""
    bare = _CLOSING.sub("", word)
    return bare, word[len(bare) :]
