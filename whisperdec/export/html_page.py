"""One web page that holds the transcript, its sound, and the viewer that shows them."""

import html
import json
import math
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any, Protocol

from whisperdec.export.confidence import DOUBTFUL
from whisperdec.records import Segment, Skipped, TranscriptRecord, Word
from whisperdec.subtitles.text import current_words, one_line, single_spaced

if TYPE_CHECKING:
    from whisperdec.audio.source import Source

VIEWER = files("whisperdec.export") / "viewer"
"""The folder of `viewer.js` and `viewer.css`, for other pages to serve."""

TOO_SHORT = "the audio ends before the text does; it may not be the recording that was transcribed"
_SLACK = 1.0  # seconds by which two decoders may disagree about a recording's length
_PART_BYTES = 3 * 2**20  # Browsers limit the length of a string, so the sound is split up.


class Sound(Protocol):
    """A recording as MP3, with the peaks of its waveform: see `whisperdec.audio.preview`."""

    @property
    def name(self) -> str: ...
    @property
    def duration(self) -> float: ...
    @property
    def mp3(self) -> bytes: ...
    @property
    def peaks(self) -> bytes: ...
    @property
    def peak_rate(self) -> int: ...


def sound_reader(
    audio: "Source | None", sample_rate: int | None, track: int | None
) -> Callable[[], Sound] | None:
    """A function that reads `audio` for a page, or None without audio."""
    if audio is None:
        return None
    from whisperdec.audio.preview import preview  # No other format needs numpy and FFmpeg.

    return partial(preview, audio, sample_rate, track=track)


def render(transcript: TranscriptRecord, sound: Sound) -> str:
    title = one_line(sound.name) or "Transcript"
    too_short = any(segment.end > sound.duration + _SLACK for segment in transcript.segments)
    data = {
        "options": {"title": title, "doubtful": DOUBTFUL},
        "peaks": {"rate": sound.peak_rate, "values": b64encode(sound.peaks).decode()},
        "transcript": {
            "duration": sound.duration,
            "segments": [_segment(segment, transcript.language) for segment in transcript.segments],
            "skipped": [_skipped(span) for span in transcript.skipped],
            "notices": [*map(one_line, transcript.notices), *([TOO_SHORT] if too_short else [])],
        },
    }
    parts = (sound.mp3[i : i + _PART_BYTES] for i in range(0, len(sound.mp3), _PART_BYTES))
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        css=_asset("viewer.css"),
        js=_asset("viewer.js"),
        # With no "<" in it, no text can close the script element or open a comment.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        sound="\n".join(
            f'<script type="audio/mpeg">{b64encode(part).decode()}</script>' for part in parts
        ),
    )


def _asset(name: str) -> str:
    return (VIEWER / name).read_text("utf-8")


def _segment(segment: Segment, language: str | None) -> dict[str, Any]:
    return _span(segment) | {
        "language": one_line(segment.language or language or ""),
        "words": [_word(word) for word in current_words(segment)],
    }


def _skipped(span: Skipped) -> dict[str, Any]:
    return _span(span) | {"reason": one_line(span.reason)}


def _span(span: Segment | Skipped) -> dict[str, Any]:
    return _times(span) | {"text": one_line(span.text), "channel": span.channel}


def _word(word: Word) -> dict[str, Any]:
    probability = round(word.probability, 4) if math.isfinite(word.probability) else None
    return _times(word) | {"word": single_spaced(word.word), "probability": probability}


def _times(item: Segment | Skipped | Word) -> dict[str, Any]:
    return {"start": round(item.start, 3), "end": round(item.end, 3)}
