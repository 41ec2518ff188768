"""The text to align: the lines of a string or a text file, or the cues of subtitles."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from whisperdec.errors import TextError
from whisperdec.export import FORMATS
from whisperdec.files.textfile import checked_text, read_text
from whisperdec.records import Segment, Skipped
from whisperdec.subtitles.clock import MILLISECOND, snap
from whisperdec.subtitles.parsing import SubtitleFile
from whisperdec.transcript import Transcript

NOT_SPOKEN = "not spoken"
MISMATCH = "the script is not what is said in the recording"

_SUBTITLE_FORMATS = ("srt", "vtt")
_READABLE = ("txt", *_SUBTITLE_FORMATS)
_FILE_NAME = re.compile(rf"\S+\.(?:{'|'.join(_READABLE)})", re.IGNORECASE)

Text: TypeAlias = "str | os.PathLike[str] | Script"


def names_a_file(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text))


@dataclass(frozen=True)
class Script:
    """A text to align with a recording, as lines that each become one segment."""

    lines: tuple[str, ...]
    """Stripped, with blank lines left out."""
    subtitles: SubtitleFile | None = None
    """The parsed file, if the lines are the cues of an SRT or VTT file."""
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, text: Text, encoding: str | None = None) -> "Script":
        """Make a script from a string, which is the text itself, or from the file at a path."""
        if isinstance(text, Script):
            return text
        if isinstance(text, os.PathLike):
            return cls._read(Path(text), encoding)
        if not isinstance(text, str):
            raise TextError(f"the script must be a string or a Path, not {type(text).__name__}")
        if names_a_file(text):
            raise TextError(f"a string is the script itself: to read a file, pass Path({text!r})")
        return cls._parse(checked_text(text.removeprefix("\ufeff"), "the script"), "the script")

    def check_fit(self, transcript: Transcript) -> None:
        """Raise `TextError` if the alignment found that the recording does not say this text."""
        if MISMATCH in transcript.notices:
            raise TextError(
                f"cannot align {self.path or 'the script'}: it is not what is said in the "
                "recording; if it is no translation, give --language or use a larger model"
            )

    def retimed(self, transcript: Transcript) -> str:
        """The subtitles that this script was read from, with the times of its alignment."""
        if not self.subtitles:
            raise TextError("only SRT and VTT can be re-timed: use the transcript's to_srt")
        self.check_fit(transcript)
        spans = [(segment.start, segment.end) for segment in transcript.segments]
        times = iter(snap(spans, transcript.duration, MILLISECOND))
        # An unspoken line lies between its neighbours, so this is the order of the script.
        unspoken = (span for span in transcript.skipped if span.reason == NOT_SPOKEN)
        lines: list[Segment | Skipped] = [*transcript.segments, *unspoken]
        lines.sort(key=lambda line: (line.start, line.end))
        return self.subtitles.render(
            next(times) if isinstance(line, Segment) else None for line in lines
        )

    @classmethod
    def _read(cls, path: Path, encoding: str | None) -> "Script":
        format = path.suffix[1:].lower()
        if format in FORMATS and format not in _READABLE:
            raise TextError(f"cannot align {path}: the script must be TXT, SRT or VTT")
        script = cls._parse(read_text(path, encoding), str(path))
        if format in _SUBTITLE_FORMATS and not script.subtitles:
            raise TextError(f"{path} has no cues: if it is plain text, name it .txt")
        return replace(script, path=path)

    @classmethod
    def _parse(cls, text: str, name: str) -> "Script":
        lines = [line.strip() for line in text.splitlines()]
        if subtitles := SubtitleFile.parse(lines, name):
            lines = [cue.text for cue in subtitles.cues]
        if not any(lines):
            raise TextError(f"{name} holds no text")
        return cls(tuple(filter(None, lines)), subtitles)
