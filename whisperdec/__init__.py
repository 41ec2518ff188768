"""Fast Whisper transcription with timestamp decoding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whisperdec.caption import Caption
from whisperdec.errors import (
    AudioError,
    ModelError,
    OptionError,
    OverwriteError,
    TextError,
    WhisperdecError,
)
from whisperdec.layout import Layout
from whisperdec.options import Options
from whisperdec.records import Segment, Skipped, Word
from whisperdec.score import Score, ScoredToken
from whisperdec.transcript import Transcript

if TYPE_CHECKING:
    from whisperdec.model.checkpoints.catalogue import ModelInfo, list_models
    from whisperdec.model.checkpoints.converting import convert
    from whisperdec.model.checkpoints.metadata import load_tokenizer
    from whisperdec.pipeline.model import Model, load, transcribe

__all__ = [
    "AudioError",
    "Caption",
    "Layout",
    "Model",
    "ModelError",
    "ModelInfo",
    "OptionError",
    "Options",
    "OverwriteError",
    "Score",
    "ScoredToken",
    "Segment",
    "Skipped",
    "TextError",
    "Transcript",
    "WhisperdecError",
    "Word",
    "convert",
    "list_models",
    "load",
    "load_tokenizer",
    "transcribe",
]

# Imported on first use. Most bring in torch, which `--help` and saved transcripts do without.
_HOMES = {
    "Model": "pipeline.model",
    "ModelInfo": "model.checkpoints.catalogue",
    "convert": "model.checkpoints.converting",
    "list_models": "model.checkpoints.catalogue",
    "load": "pipeline.model",
    "load_tokenizer": "model.checkpoints.metadata",
    "transcribe": "pipeline.model",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"whisperdec.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'whisperdec' has no attribute {name!r}")
