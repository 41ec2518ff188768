"""Ending a transcript where some text is first spoken, whatever its case and punctuation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from whisperdec.records import Segment
from whisperdec.timing.matching import bare
from whisperdec.tokenizer import Tokenizer


class Ending:
    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer) -> None:
        self._texts, self._tokenizer = set(map(bare, texts)), tokenizer
        self.held: list[Segment] = []
        """Segments in which one of the texts may have begun."""
        self.time: float | None = None
        """When one of the texts began, in seconds, or None if none has been found."""

    def released(self, segments: Sequence[Segment]) -> Sequence[Segment]:
        """Take new segments, and return those that are now known to come before the stop text."""
        if not self._texts:
            return segments
        held, self.held = [*self.held, *segments], []
        places = [(s, w) for s, segment in enumerate(held) for w in range(len(segment.words))]
        spellings = [bare(held[s].words[w].word) for s, w in places]
        for first, (index, count) in enumerate(places):
            if not spellings[first]:
                continue
            for said in accumulate(spellings[first:]):
                if said in self._texts:
                    self.time, self.held = held[index].words[count].start, []
                    return [*held[:index], *self._beginning(held[index], count)]
                if not any(text.startswith(said) for text in self._texts):
                    break
            else:
                self.held = self.held or held[index:]
        return held[: len(held) - len(self.held)]

    def _beginning(self, segment: Segment, count: int) -> list[Segment]:
        if not (words := segment.words[:count]):
            return []
        text = "".join(word.word for word in words)
        tokens = tuple(self._tokenizer.encode(text))
        return [replace(segment, end=words[-1].end, text=text, words=words, tokens=tokens)]
