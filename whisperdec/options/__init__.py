"""Declaring, parsing and checking options."""

from whisperdec.options.hardware import Hardware
from whisperdec.options.transcription import Options

__all__ = ["Hardware", "Options"]
