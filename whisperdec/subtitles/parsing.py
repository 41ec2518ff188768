"""Reading SRT and VTT cues so that they can be written back with only their times changed."""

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
class Cue:
    label: str
    """Its number or identifier, if any."""
    settings: str
    """What follows the times on their line."""
    markup: str
    text: str
    """What is said, on one line."""
    comments: tuple[str, ...]
    """The blocks between this cue and the next."""


@dataclass(frozen=True)
class Subtitles:
    format: str
    header: str
    cues: tuple[Cue, ...]

    @classmethod
    def parse(cls, lines: Sequence[str], name: str) -> "Subtitles | None":
        """The cues in some stripped lines, or None if they are plain text."""
        timings = {at: found for at, line in enumerate(lines) if (found := _TIMING.fullmatch(line))}
        format = "vtt" if next(filter(None, lines), "").startswith("WEBVTT") else "srt"
        if not timings and format == "srt":
            return None
        for at in _mistyped_timings(lines, timings):
            form = "00:00:01,000 --> 00:00:02,500".replace(",", _DECIMAL_MARKS[format])
            raise TextError(f"{name}, line {at + 1}: write a cue's times as {form}")

        # Going by the timing lines, a blank line too many or too few does no harm.
        between = [lines[a + 1 : b] for a, b in pairwise([-1, *timings, len(lines)])]
        numbered = "".join(between[0])[-1:].isdigit()
        labelled = [_split_label(part, format, numbered) for part in between[:-1]]
        header, *bodies = [*(blocks for blocks, _ in labelled), _blocks(between[-1])]
        cues = (
            _cue(label, timing["settings"], body, format)
            for (_, label), timing, body in zip(labelled, timings.values(), bodies, strict=True)
        )
        return cls(format, "\n\n".join(header), tuple(cue for cue in cues if cue.text))

    def render(self, spans: Iterable[tuple[int, int] | None]) -> str:
        """The file with each cue at its span of milliseconds. Cues without one are left out."""
        blocks, mark = [self.header], _DECIMAL_MARKS[self.format]
        for cue, span in zip(self.cues, spans, strict=True):
            if span:
                timing = f"{clock(span[0], mark)} --> {clock(span[1], mark)}{cue.settings}"
                blocks.append("\n".join(filter(None, [cue.label, timing, cue.markup])))
            blocks += cue.comments
        return "".join(f"{block}\n\n" for block in blocks if block)


def _mistyped_timings(lines: Sequence[str], timings: Container[int]) -> Iterator[int]:
    """The lines that look like a cue's times, or follow a cue's number, and are not times."""
    for at, line in enumerate(lines):
        earlier, blank, number = ["", "", "", *lines[max(at - 3, 0) : at]][-3:]
        numbered = number.isdigit() and not blank and not _TIMING.fullmatch(earlier)
        if line and at not in timings and (numbered or _LIKE_TIMING.search(line)):
            yield at


def _blocks(lines: Sequence[str]) -> list[str]:
    return list(filter(None, re.split(r"\n{2,}", "\n".join(lines).strip())))


def _split_label(lines: Sequence[str], format: str, numbered: bool) -> tuple[list[str], str]:
    """The blocks that come before a timing line, and the label of its cue."""
    rest, _, last = "\n".join(lines).rstrip().rpartition("\n")
    named = format == "vtt" and list(lines[-2:]) == ["", last]
    if named or (numbered and last.isdigit()):
        return _blocks([rest]), last
    return _blocks(lines), ""


def _cue(label: str, settings: str, blocks: Sequence[str], format: str) -> Cue:
    comments = tuple(block for block in blocks[1:] if format == "vtt" and _COMMENT.match(block))
    markup = "\n".join(block for block in blocks if block not in comments)
    text = _MARKUP[format].sub("", markup)
    if format == "vtt":
        markup, text = _WORD_TIME.sub("", markup), html.unescape(text)
    one_line = " ".join(filter(None, map(str.strip, text.splitlines())))
    return Cue(label, settings, markup, one_line, comments)
