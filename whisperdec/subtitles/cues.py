"""Subtitle cues: what is on screen, and when."""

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
from whisperdec.subtitles.labels import by_channel, label
from whisperdec.subtitles.pieces import Piece, columns, pieces_of
from whisperdec.subtitles.text import one_line

READING_SPEED = 17  # columns a second
MIN_DURATION = 1.0  # seconds that even one word takes to notice and read
MAX_LINGER = 0.5  # seconds that a cue may outlast its speech
CUE_GAP = 0.08  # two frames, which a lingering cue leaves before the next


@dataclass(frozen=True)
class Cue:
    """Text on screen. Times are in milliseconds."""

    start: int
    end: int
    words: tuple[str, ...]
    """Each opens with what parts it from the one before: a space, a line break or nothing."""
    onsets: tuple[int, ...]
    """When each word is spoken, in order and within the cue."""
    channel: int | None = None

    @property
    def text(self) -> str:
        return "".join(self.words)


class Display(NamedTuple):
    """A cue as a file holds it, but for its label."""

    start: int
    end: int
    text: str
    channel: int | None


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
    cues = (
        cue
        for channel, part in by_channel(transcript).items()
        for cue in _channel_cues(part, channel, layout, tick, wrap)
    )
    return sorted(cues, key=attrgetter("start"))


def displays(
    cues: Iterable[Cue], layout: Layout, escape: Callable[[str], str], underline: tuple[str, str]
) -> list[Display]:
    """Each cue with its text escaped, or one copy a word when highlighting, in order."""
    if not layout.highlight_words:
        return [Display(cue.start, cue.end, escape(cue.text), cue.channel) for cue in cues]
    copies = (copy for cue in cues for copy in _highlighted(cue, escape, *underline))
    return sorted(copies, key=attrgetter("start"))


def _channel_cues(
    transcript: TranscriptRecord, channel: int | None, layout: Layout, tick: int, wrap: bool
) -> Iterator[Cue]:
    segments, indent = transcript.segments, len(label(channel))
    # No word is cut to make room for a label: one too long to share a line with it overhangs.
    pieces = pieces_of(transcript, layout.max_line_width)
    breaker = Breaker(pieces, layout, indent)
    runs = breaker.cues()
    groups = [pieces[run.start : run.stop] for run in runs]
    if layout.cue_per_segment:
        spans = [(segments[g[0].segment].start, segments[g[0].segment].end) for g in groups]
    else:
        next_starts = [*(group[0].start for group in groups), math.inf][1:]
        spans = [_hold(*pair, layout) for pair in zip(groups, next_starts, strict=True)]

    times = snap(spans, transcript.duration, tick)
    for run, group, (start, end) in zip(runs, groups, times, strict=True):
        if start < end:
            words = _words(pieces, breaker.lines(run) if wrap else [run])
            yield Cue(start, end, words, _onsets(group, start, end, tick), channel)


def _highlighted(cue: Cue, escape: Callable[[str], str], on: str, off: str) -> Iterator[Display]:
    for index, (start, end) in enumerate(pairwise((cue.start, *cue.onsets[1:], cue.end))):
        if start < end:
            word = cue.words[index].lstrip()
            before = "".join(cue.words[: index + 1]).removesuffix(word)
            after = "".join(cue.words[index + 1 :])
            text = escape(before) + on + escape(word) + off + escape(after)
            yield Display(start, end, text, cue.channel)


def _hold(group: Sequence[Piece], next_start: float, layout: Layout) -> tuple[float, float]:
    """A cue's span: its speech, and a little more if the reader needs it and there is room."""
    start, spoken = group[0].start, group[-1].end
    width = sum(columns(piece.space + piece.text) for piece in group)
    read = start + max(width / READING_SPEED, MIN_DURATION)
    if next_start - spoken <= MAX_LINGER:
        read = next_start  # So short a blank would flicker.
    held = min(read, spoken + MAX_LINGER, next_start - CUE_GAP)
    return start, min(max(spoken, held), start + layout.max_cue_duration)


def _words(pieces: Sequence[Piece], lines: Sequence[range]) -> tuple[str, ...]:
    leads = {line.start: "\n" for line in lines} | {lines[0].start: ""}
    return tuple(leads.get(i, pieces[i].space) + pieces[i].text for line in lines for i in line)


def _onsets(group: Sequence[Piece], start: int, end: int, tick: int) -> tuple[int, ...]:
    return tuple(sorted(min(max(milliseconds(piece.start, tick), start), end) for piece in group))
