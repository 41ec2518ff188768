"""Transcripts as files: one writer a format, and the web page."""

from whisperdec.export.formats import FORMATS, PAGE, TEXT_FORMATS, format_of, render, write
from whisperdec.export.terminal import timed_line

__all__ = ["FORMATS", "PAGE", "TEXT_FORMATS", "format_of", "render", "timed_line", "write"]
