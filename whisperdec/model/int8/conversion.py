"""Quantising a checkpoint once, and mapping the result from a cache folder ever after."""

import hashlib
import os
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from zipfile import ZipFile

import torch
from torch import Tensor

from whisperdec.errors import ModelError, WhisperdecError
from whisperdec.files.outputs import writing
from whisperdec.model.checkpoints import hub
from whisperdec.model.checkpoints.checkpoint import Readable, read_tensors
from whisperdec.model.int8.backend import quantize_layer

LAYOUT_VERSION = 2
"""Raise this when names, codes or scales change, so that old files are passed over."""
UNUSED_DAYS = 30
"""After which a file is removed. Making it again takes seconds."""


def int8_weights(checkpoint: Readable) -> dict[str, Tensor]:
    with suppress(Exception):  # A damaged archive can raise almost anything.
        return _read(_cache_path(checkpoint))
    weights = {name: t for part in checkpoint.parts() for name, t in _convert(part).items()}
    # With no home, or a read-only or full disk, we only lose time, at each start.
    with suppress(OSError, RuntimeError, WhisperdecError):
        with writing(path := _cache_path(checkpoint), replaces=lambda _: True) as draft:
            # Unlike safetensors, torch's format aligns each tensor to a cache line.
            torch.save(weights, draft)
        return _read(path)
    return weights


def _read(path: Path) -> dict[str, Tensor]:
    # Torch's format is a zip archive, but torch does not look at its checksums.
    with ZipFile(path) as archive:
        if archive.testzip():
            raise ModelError(f"{path} is damaged")
    with suppress(OSError):
        os.utime(path)
        _prune(path.parent)
    return read_tensors(path)


def _prune(folder: Path) -> None:
    for file in folder.glob("int8-*.pt"):
        if time.time() - file.stat().st_mtime > timedelta(UNUSED_DAYS).total_seconds():
            file.unlink()


def _convert(part: dict[str, Tensor]) -> dict[str, Tensor]:
    converted: dict[str, Tensor] = {}
    for layer in [name.removesuffix(".weight") for name in part if name.endswith(".weight")]:
        converted |= quantize_layer(layer, part.pop(f"{layer}.weight"), part.pop(f"{layer}.bias"))
    for name, tensor in part.items():
        converted[name] = tensor.to(torch.half if name == "embeddings" else torch.float, copy=True)
    return converted


def _cache_path(checkpoint: Readable) -> Path:
    files = [
        (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in checkpoint.files
    ]
    digest = hashlib.sha256(repr((LAYOUT_VERSION, checkpoint.config, files)).encode()).hexdigest()
    return hub.cache_folder() / f"int8-{digest[:24]}.pt"
