"""Fast Whisper transcription with timestamp decoding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whisperdec.errors import AudioError, ModelError, OptionError, TextError, WhisperdecError
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.transcript import Segment, Skipped, Transcript, Word

if TYPE_CHECKING:
    from whisperdec.pipeline.model import Model, load, transcribe

__all__ = [
    "AudioError",
    "Layout",
    "Model",
    "ModelError",
    "OptionError",
    "Options",
    "Segment",
    "Skipped",
    "TextError",
    "Transcript",
    "WhisperdecError",
    "Word",
    "load",
    "transcribe",
]


def __getattr__(name: str) -> Any:
    # These bring in torch, which `--help` and saved transcripts do without.
    if name in __all__:
        return getattr(import_module("whisperdec.pipeline.model"), name)
    raise AttributeError(f"module 'whisperdec' has no attribute {name!r}")
