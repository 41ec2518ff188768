"""What a transcription returns: its records, with methods that save and load them."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from whisperdec.export import formats, json_file
from whisperdec.export.html_page import sound_reader
from whisperdec.layout import Layout
from whisperdec.options.declaring import checks_keywords
from whisperdec.records import TranscriptRecord

if TYPE_CHECKING:
    from whisperdec.audio.source import Source


@dataclass(frozen=True)
class Transcript(TranscriptRecord):
    """A whole recording's `segments`, in order. Only those of different channels overlap."""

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
        sound = sound_reader(audio, sample_rate, audio_track)
        return formats.render(self, format, Layout(**layout), sound)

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
        sound = sound_reader(audio, sample_rate, audio_track)
        formats.write(self, path, layout=Layout(**layout), sound=sound)

    @staticmethod
    @checks_keywords
    def load(path: str | PathLike[str], *, encoding: str | None = None) -> "Transcript":
        """Open a JSON file saved by whisperdec or openai-whisper."""
        return json_file.load(Transcript, path, encoding)
