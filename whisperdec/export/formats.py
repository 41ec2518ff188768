"""Choosing a writer by name or by file extension."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from whisperdec.errors import OptionError
from whisperdec.export import ass, json_file, lrc, srt, tsv, txt, vtt
from whisperdec.export.atomic import write_atomically
from whisperdec.layout import Layout
from whisperdec.transcript import Transcript

_WRITERS: dict[str, Callable[[Transcript, Layout], str]] = {
    "txt": lambda transcript, _: txt.render(transcript),
    "srt": srt.render,
    "vtt": vtt.render,
    "tsv": lambda transcript, _: tsv.render(transcript),
    "json": lambda transcript, _: json_file.render(transcript),
    "ass": ass.render,
    "lrc": lrc.render,
}
FORMATS = tuple(_WRITERS)
_DEFAULT_LAYOUT = Layout()


def render(transcript: Transcript, format: str, layout: Layout = _DEFAULT_LAYOUT) -> str:
    """The text of a file. TXT, TSV and JSON hold segments, not cues, and take no layout."""
    if format not in FORMATS:
        raise OptionError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    return _WRITERS[format](transcript, layout)


def format_of(path: str | PathLike[str]) -> str:
    """The format that a file's extension names, in any case."""
    format = Path(path).suffix.removeprefix(".").lower()
    if format not in FORMATS:
        raise OptionError(f"cannot tell the format of {path}; end it in .{', .'.join(FORMATS)}")
    return format


def write(
    transcript: Transcript,
    path: str | PathLike[str],
    format: str | None = None,
    layout: Layout = _DEFAULT_LAYOUT,
) -> None:
    """Write a UTF-8 file, whole or not at all. The format defaults to the extension's."""
    write_atomically(Path(path), render(transcript, format or format_of(path), layout))
