"""The data of a transcript. Times are seconds on the player's clock."""

from dataclasses import dataclass

NO_SPEECH = "sound without speech"
"""The usual reason for a skipped span: music, noise and the like."""
SEGMENT_PAUSE = 1.0
"""A pause of this many seconds ends a segment."""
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
    """Counted from 1. None unless the channels were transcribed separately."""
    stop_reason: str | None = None
    """Why decoding of its window stopped."""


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
class TranscriptRecord:
    """A whole recording's segments, in order. Only those of different channels overlap.

    This is what the writers take. Users get its subclass `Transcript`, whose methods call them.
    """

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
