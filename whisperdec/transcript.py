"""What a transcription returns. Times are seconds on the player's clock."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from whisperdec.declaring import checks_keywords
from whisperdec.layout import Layout

if TYPE_CHECKING:
    from whisperdec.audio.preview import Preview
    from whisperdec.audio.source import Source

NO_SPEECH = "sound without speech"
"""The everyday reason for a skipped span: music, noise and the like."""
SEGMENT_PAUSE = 1.0
"""Seconds of pause that no segment spans."""
END_OF_AUDIO, STOP_TEXT = "end of audio", "stop text"


@dataclass(frozen=True)
class Word:
    """A word with its leading space and punctuation: a segment's words join to its text."""

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Segment:
    """A stretch of speech. The scores are those of the window that it was decoded in."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    words: tuple[Word, ...] = ()
    language: str | None = None
    seek: int = 0
    """Where the window starts, in hundredths of a second."""
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0
    channel: int | None = None
    """Counting from 1, where channels were transcribed apart."""
    stop_reason: str | None = None
    """Why the window's sequence ended."""


@dataclass(frozen=True)
class Skipped:
    """A stretch that may hold speech but has no text, or a script line that was not spoken."""

    start: float
    end: float
    reason: str
    text: str = ""
    """The text that was discarded, if any."""
    channel: int | None = None


@dataclass(frozen=True)
class Transcript:
    """A whole recording's segments, in order. Only those of different channels overlap."""

    segments: tuple[Segment, ...]
    language: str | None
    """None when nobody speaks."""
    duration: float
    skipped: tuple[Skipped, ...] = ()
    notices: tuple[str, ...] = ()
    """What the user should know about how the result was made."""
    stop_reason: str | None = None

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)

    # The writers import this module, so the methods below import them only when called.

    def render(
        self,
        format: str,
        *,
        audio: "Source | None" = None,
        sample_rate: int | None = None,
        audio_track: int | None = None,
        **layout: Any,
    ) -> str:
        """The transcript in one of `whisperdec.export.FORMATS`.

        HTML needs the recording, given as to `transcribe`. Other keywords are `Layout`'s fields.
        """
        from whisperdec.export import render

        return render(self, format, Layout(**layout), _sound(audio, sample_rate, audio_track))

    def to_srt(self, **layout: Any) -> str:
        return self.render("srt", **layout)

    def to_vtt(self, **layout: Any) -> str:
        return self.render("vtt", **layout)

    def save(
        self,
        path: str | PathLike[str],
        *,
        audio: "Source | None" = None,
        sample_rate: int | None = None,
        audio_track: int | None = None,
        **layout: Any,
    ) -> None:
        """Write a file in the format that its extension names. Keywords are those of `render`."""
        from whisperdec.export import write

        write(self, path, layout=Layout(**layout), sound=_sound(audio, sample_rate, audio_track))

    @staticmethod
    @checks_keywords
    def load(path: str | PathLike[str], *, encoding: str | None = None) -> "Transcript":
        """Open a JSON file saved by whisperdec or openai-whisper."""
        from whisperdec.export.json_file import load

        return load(path, encoding)


def _sound(
    audio: "Source | None", sample_rate: int | None, track: int | None
) -> "Callable[[], Preview] | None":
    if audio is None:
        return None
    from whisperdec.audio.preview import preview

    return partial(preview, audio, sample_rate, track=track)
