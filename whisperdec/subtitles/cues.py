"""Laying out a transcript as subtitle cues: which text is on screen, and when."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from whisperdec.errors import OptionError
from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.breaking import Breaker
from whisperdec.subtitles.clock import milliseconds, snap
from whisperdec.subtitles.labels import timelines
from whisperdec.subtitles.pieces import Piece, columns, pieces_of
from whisperdec.subtitles.text import one_line

READING_SPEED = 17  # columns that a viewer reads in a second
MIN_DURATION = 1.0  # seconds that even one word takes to notice and read
MAX_LINGER = 0.5  # seconds that a cue may outlast its speech
CUE_GAP = 0.08  # seconds that a lingering cue leaves before the next: two video frames


@dataclass(frozen=True)
class Cue:
    """Text on screen. Times are in milliseconds."""

    start: int
    end: int
    words: tuple[str, ...]
    """Each starts with its separator from the one before: a space, a line break or nothing."""
    onsets: tuple[int, ...]
    """When each word is spoken, in order and within the cue."""
    label: str = ""

    @property
    def text(self) -> str:
        return "".join(self.words)


class Event(NamedTuple):
    """One timed entry of a subtitle file: a cue, or a copy of it with one word highlighted."""

    start: int
    end: int
    text: str
    """Escaped for the format, and without the label."""
    label: str


def lay_out(
    transcript: TranscriptRecord, layout: Layout, tick: int, wrap: bool = True
) -> list[Cue]:
    """The transcript's cues, with times that are multiples of `tick` milliseconds.

    They are in order, and only those of different channels overlap. Without `wrap` the cues are
    the same, but each is left on one line.
    """
    segments = transcript.segments
    if layout.highlight_words and one_line(transcript.text) and not any(s.words for s in segments):
        raise OptionError("highlight_words needs word times; transcribe with --words")
    cues = (cue for part in timelines(transcript) for cue in _cues(part, layout, tick, wrap))
    return sorted(cues, key=attrgetter("start"))


def events(
    cues: Iterable[Cue], layout: Layout, escape: Callable[[str], str], underline: tuple[str, str]
) -> list[Event]:
    """The entries to write, in order: one for each cue, or for each word when highlighting.

    `underline` holds the format's opening and closing tags.
    """
    if not layout.highlight_words:
        return [Event(cue.start, cue.end, escape(cue.text), cue.label) for cue in cues]
    copies = (copy for cue in cues for copy in _highlighted(cue, escape, *underline))
    return sorted(copies, key=attrgetter("start"))


def _cues(timeline: TranscriptRecord, layout: Layout, tick: int, wrap: bool) -> Iterator[Cue]:
    segments = timeline.segments
    # No word is cut to make room for a label: one too long to share a line with it overhangs.
    pieces = pieces_of(timeline, layout.max_line_width)
    breaker = Breaker(pieces, layout)
    runs = breaker.cues()
    groups = [pieces[run.start : run.stop] for run in runs]
    if layout.cue_per_segment:
        spans = [(segments[g[0].segment].start, segments[g[0].segment].end) for g in groups]
    else:
        next_starts = [*(group[0].start for group in groups), math.inf][1:]
        spans = [_time_on_screen(*pair, layout) for pair in zip(groups, next_starts, strict=True)]

    times = snap(spans, timeline.duration, tick)
    for run, group, (start, end) in zip(runs, groups, times, strict=True):
        if start < end:
            words = _words(pieces, breaker.lines(run) if wrap else [run])
            yield Cue(start, end, words, _onsets(group, start, end, tick), group[0].label)


def _highlighted(cue: Cue, escape: Callable[[str], str], on: str, off: str) -> Iterator[Event]:
    for index, (start, end) in enumerate(pairwise((cue.start, *cue.onsets[1:], cue.end))):
        if start < end:
            word = cue.words[index].lstrip()
            before = "".join(cue.words[: index + 1]).removesuffix(word)
            after = "".join(cue.words[index + 1 :])
            text = escape(before) + on + escape(word) + off + escape(after)
            yield Event(start, end, text, cue.label)


def _time_on_screen(
    group: Sequence[Piece], next_start: float, layout: Layout
) -> tuple[float, float]:
    """A cue's start and end: those of its speech, extended if the viewer needs more time."""
    start, speech_end = group[0].start, group[-1].end
    width = sum(columns(piece.space + piece.text) for piece in group)
    wanted_end = start + max(width / READING_SPEED, MIN_DURATION)
    if next_start - speech_end <= MAX_LINGER:
        wanted_end = next_start  # A blank screen for so short a time would flicker.
    end = min(wanted_end, speech_end + MAX_LINGER, next_start - CUE_GAP)
    return start, min(max(speech_end, end), start + layout.max_cue_duration)


def _words(pieces: Sequence[Piece], lines: Sequence[range]) -> tuple[str, ...]:
    separators = {line.start: "\n" for line in lines} | {lines[0].start: ""}
    return tuple(
        separators.get(i, pieces[i].space) + pieces[i].text for line in lines for i in line
    )


def _onsets(group: Sequence[Piece], start: int, end: int, tick: int) -> tuple[int, ...]:
    return tuple(sorted(min(max(milliseconds(piece.start, tick), start), end) for piece in group))
