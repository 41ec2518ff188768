"""Choosing a writer by name or by file extension."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from whisperdec.errors import OptionError
from whisperdec.export import ass, html_page, json_file, lrc, srt, tsv, txt, vtt
from whisperdec.export.html_page import Sound
from whisperdec.files.outputs import write_text
from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord

_WRITERS: dict[str, Callable[[TranscriptRecord, Layout], str]] = {
    "txt": lambda transcript, _: txt.render(transcript),
    "srt": srt.render,
    "vtt": vtt.render,
    "tsv": lambda transcript, _: tsv.render(transcript),
    "json": lambda transcript, _: json_file.render(transcript),
    "ass": ass.render,
    "lrc": lrc.render,
}
TEXT_FORMATS = tuple(_WRITERS)
"""The formats that need only a transcript, and not its recording."""
PAGE = "html"
FORMATS = (*TEXT_FORMATS, PAGE)
_DEFAULT_LAYOUT = Layout()


def render(
    transcript: TranscriptRecord,
    format: str,
    layout: Layout = _DEFAULT_LAYOUT,
    sound: Callable[[], Sound] | None = None,
) -> str:
    """The text of a file. TXT, TSV, JSON and HTML hold segments, not cues, and take no layout.

    `sound` reads the recording, for HTML. That takes time, so it is called after the checks.
    """
    if format not in FORMATS:
        raise OptionError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if format == PAGE:
        if sound is None:
            raise OptionError("html holds the recording too: pass it as audio=")
        return html_page.render(transcript, sound())
    if sound is not None:
        raise OptionError(f"{format} cannot hold audio; only html can")
    return _WRITERS[format](transcript, layout)


def format_of(path: str | PathLike[str]) -> str:
    """The format that a file's extension names, in any case."""
    format = Path(path).suffix.removeprefix(".").lower()
    if format not in FORMATS:
        raise OptionError(f"cannot tell the format of {path}; end it in .{', .'.join(FORMATS)}")
    return format


def write(
    transcript: TranscriptRecord,
    path: str | PathLike[str],
    format: str | None = None,
    layout: Layout = _DEFAULT_LAYOUT,
    sound: Callable[[], Sound] | None = None,
) -> None:
    """Write a UTF-8 file, whole or not at all. The format defaults to the extension's."""
    text = render(transcript, format or format_of(path), layout, sound)
    write_text(Path(path), text, make_folder=False)
