"""Splitting a transcript into pieces: the timed words that cues and lines are made of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import regex
from wcwidth import wcswidth

from whisperdec.records import Segment, TranscriptRecord
from whisperdec.subtitles.labels import label_of
from whisperdec.subtitles.text import current_words, one_line, single_spaced
from whisperdec.wordbreak import split_words

_Timed = tuple[str, float, float]


@dataclass(frozen=True, slots=True)
class Piece:
    """A word, or a part of one that is wider than a line."""

    space: str
    """What separates it from the previous piece on a line: one space, or nothing."""
    text: str
    start: float
    end: float
    segment: int
    """The index of its segment in the transcript."""
    label: str


def columns(text: str) -> int:
    """Width on screen: wide characters count two, combining marks none."""
    return len(text) if text.isascii() else int(wcswidth(text))


def pieces_of(transcript: TranscriptRecord, line_width: int) -> list[Piece]:
    """The words of all segments in order. Those wider than `line_width` are cut to fit."""
    pieces: list[Piece] = []
    spaced = False
    for index, segment in enumerate(transcript.segments):
        label = label_of(segment)
        for text, start, end in _timed_parts(segment, line_width):
            spaced |= text.startswith(" ")
            if bare := text.strip():
                if pieces and pieces[-1].segment != index:
                    # Segments without a leading space must not run together into one word.
                    spaced |= len(split_words(pieces[-1].text + bare)) == 1
                pieces.append(Piece(" " if spaced else "", bare, start, end, index, label))
                spaced = text.endswith(" ")
    return pieces


def _timed_parts(segment: Segment, line_width: int) -> Iterator[_Timed]:
    for word, start, end in _timed_words(segment):
        if columns(word.strip()) <= line_width:
            yield word, start, end
        else:
            yield from _share_time(_chop(word, line_width), start, end)


def _timed_words(segment: Segment) -> list[_Timed]:
    """The segment's word times, or estimates if it has none that match its text."""
    if (timed := current_words(segment)) or not one_line(segment.text):
        return [(single_spaced(word.word), word.start, word.end) for word in timed]
    words = split_words(single_spaced(segment.text), segment.language)
    return _share_time(words, segment.start, segment.end)


def _share_time(texts: Sequence[str], start: float, end: float) -> list[_Timed]:
    """Divide a span among texts by their length."""
    edges = list(accumulate(max(columns(text), 1) for text in texts))
    times = pairwise([start, *(start + (end - start) * edge / edges[-1] for edge in edges)])
    return [(text, *span) for text, span in zip(texts, times, strict=True)]


def _chop(word: str, width: int) -> list[str]:
    """Cut a word into parts that fit, never between a letter and its marks."""
    parts = [""]
    for character in regex.findall(r"\X", word):
        if columns((parts[-1] + character).strip()) > width:
            parts.append("")
        parts[-1] += character
    return parts
