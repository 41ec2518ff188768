"""Parsing an SRT or VTT file so that it can be written back with only its times changed."""

import html
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from whisperdec.errors import TextError
from whisperdec.subtitles.clock import clock

# The old times are thrown away, so they need not be well formed.
_TIMING = re.compile(r"-?\d+:[\d:.,]+\s*-->\s*-?\d+:[\d:.,]+(?P<settings>(?:\s+[^\W\d]\w*:\S+)*)")
# An arrow beside a time, or a line that opens with two times.
_LIKE_TIMING = re.compile(r"\d[:;]\d\S*\s*-->|-->\s*\d+[:;]\d|^[\d:]+:\d\d\W\d{3}.{1,8}\d:\d")
_COMMENT = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|\Z)")
_WORD_TIME = re.compile(r"<\d[\d:.]*>")
_MARKUP = {
    "srt": re.compile(r"</?(?:[bius]|font)(?: [^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE),
    "vtt": re.compile(r"<rt>[^<]*|<[^<>]*>"),
}
_DECIMAL_MARKS = {"srt": ",", "vtt": "."}


@dataclass(frozen=True)
class ParsedCue:
    """A cue from a user's file, without its times."""

    identifier: str
    """The number or name above its times, if any."""
    settings: str
    """What follows the times on their line."""
    markup: str
    """Its text as written, with tags and line breaks."""
    text: str
    """Its text without tags, on one line."""
    comments: tuple[str, ...]
    """The blocks between this cue and the next."""


@dataclass(frozen=True)
class SubtitleFile:
    """A parsed SRT or VTT file."""

    format: str
    header: str
    cues: tuple[ParsedCue, ...]

    @classmethod
    def parse(cls, lines: Sequence[str], name: str) -> "SubtitleFile | None":
        """Parse a file's stripped lines, or return None if they are plain text."""
        timings = {at: found for at, line in enumerate(lines) if (found := _TIMING.fullmatch(line))}
        format = "vtt" if next(filter(None, lines), "").startswith("WEBVTT") else "srt"
        if not timings and format == "srt":
            return None
        for at in _mistyped_timings(lines, timings):
            form = "00:00:01,000 --> 00:00:02,500".replace(",", _DECIMAL_MARKS[format])
            raise TextError(f"{name}, line {at + 1}: write a cue's times as {form}")

        # Splitting at the timing lines, not at blank ones, tolerates a missing or extra blank.
        between = [lines[a + 1 : b] for a, b in pairwise([-1, *timings, len(lines)])]
        numbered = "".join(between[0])[-1:].isdigit()
        parts = [_split_identifier(part, format, numbered) for part in between[:-1]]
        header, *bodies = [*(blocks for blocks, _ in parts), _blocks(between[-1])]
        cues = (
            _cue(identifier, timing["settings"], body, format)
            for (_, identifier), timing, body in zip(parts, timings.values(), bodies, strict=True)
        )
        return cls(format, "\n\n".join(header), tuple(cue for cue in cues if cue.text))

    def render(self, spans: Iterable[tuple[int, int] | None]) -> str:
        """The file with each cue at its span of milliseconds. Cues without one are left out."""
        blocks, mark = [self.header], _DECIMAL_MARKS[self.format]
        for cue, span in zip(self.cues, spans, strict=True):
            if span:
                timing = f"{clock(span[0], mark)} --> {clock(span[1], mark)}{cue.settings}"
                blocks.append("\n".join(filter(None, [cue.identifier, timing, cue.markup])))
            blocks += cue.comments
        return "".join(f"{block}\n\n" for block in blocks if block)


def _mistyped_timings(lines: Sequence[str], timings: Container[int]) -> Iterator[int]:
    """Indexes of lines that look like times, or follow a cue's number, but do not parse."""
    for at, line in enumerate(lines):
        earlier, blank, number = ["", "", "", *lines[max(at - 3, 0) : at]][-3:]
        numbered = number.isdigit() and not blank and not _TIMING.fullmatch(earlier)
        if line and at not in timings and (numbered or _LIKE_TIMING.search(line)):
            yield at


def _blocks(lines: Sequence[str]) -> list[str]:
    return list(filter(None, re.split(r"\n{2,}", "\n".join(lines).strip())))


def _split_identifier(lines: Sequence[str], format: str, numbered: bool) -> tuple[list[str], str]:
    """The blocks that come before a timing line, and the identifier of its cue."""
    rest, _, last = "\n".join(lines).rstrip().rpartition("\n")
    named = format == "vtt" and list(lines[-2:]) == ["", last]
    if named or (numbered and last.isdigit()):
        return _blocks([rest]), last
    return _blocks(lines), ""


def _cue(identifier: str, settings: str, blocks: Sequence[str], format: str) -> ParsedCue:
    comments = tuple(block for block in blocks[1:] if format == "vtt" and _COMMENT.match(block))
    markup = "\n".join(block for block in blocks if block not in comments)
    text = _MARKUP[format].sub("", markup)
    if format == "vtt":
        markup, text = _WORD_TIME.sub("", markup), html.unescape(text)
    one_line = " ".join(filter(None, map(str.strip, text.splitlines())))
    return ParsedCue(identifier, settings, markup, one_line, comments)
