"""Turning any checkpoint into one small file that holds all that a model needs."""

import errno
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import get_args

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from whisperdec.errors import ModelError, OptionError
from whisperdec.files.outputs import Inputs, check, is_text, writing
from whisperdec.model.checkpoints import blocks, converted
from whisperdec.model.checkpoints.checkpoint import Checkpoint
from whisperdec.model.checkpoints.converted import Precision
from whisperdec.model.checkpoints.metadata import is_safetensors
from whisperdec.model.threads import Threads, usable_cores
from whisperdec.options.declaring import checks_keywords
from whisperdec.tokenizer import SpecialTokens
from whisperdec.tokenizer.vocabulary import VOCABULARY_TENSOR, read_vocabulary

_SENSITIVE = re.compile(r"embed_tokens|proj_out|v_proj|^encoder.*out_proj")
"""Matrices that keep 8 bits in a 4-bit file, since their rounding moves the output most."""


@checks_keywords
def convert(model: str | Path, path: str | Path, *, precision: Precision = "int8") -> Path:
    """Save any model that `load` takes as one file, which loads with no network."""
    if precision not in get_args(Precision):
        choices = ", ".join(get_args(Precision))
        raise OptionError(f"precision must be one of {choices}, not {precision!r}")
    output = Path(path).expanduser()
    if str(path).endswith("/") or (output.exists() and not output.is_file()):
        raise OptionError(f"the output must be a regular file, which {path} is not")
    threads = Threads(usable_cores(), "cpu")
    with writing(output, replaces=_is_replaceable) as draft, threads.working():
        checkpoint = Checkpoint.open(model)
        check(output, Inputs(checkpoint.sources), replaces=_is_replaceable)
        tensors = {VOCABULARY_TENSOR: _vocabulary(checkpoint)}
        for name, weights in checkpoint.tensors().items():
            tensors |= _encode(name, blocks.dense(weights), precision)
        try:
            save_file(tensors, draft, converted.metadata(checkpoint.config, precision))
        except SafetensorError as error:  # its name for a full disk
            raise OSError(errno.EIO, str(error)) from error
    return output


def _is_replaceable(path: Path) -> bool:
    """Whether `path` is text or a converted model. Other weights may be someone's only copy."""
    if is_safetensors(path):
        with suppress(ModelError, SafetensorError):
            return bool(converted.read_config(path))
    return is_text(path)


def _vocabulary(checkpoint: Checkpoint) -> Tensor:
    ids = read_vocabulary(checkpoint.vocabulary, SpecialTokens(checkpoint.config.vocab_size).eot)
    text = json.dumps(ids, ensure_ascii=False, separators=(",", ":"))
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def _encode(name: str, weights: Tensor, precision: Precision) -> dict[str, Tensor]:
    halves = weights.to(torch.half, copy=True).contiguous()
    if not torch.stack(halves.aminmax()).isfinite().all():
        raise ModelError(f"{name} holds values that are not finite in float16")
    # Vectors, convolutions and positions are too few to be worth the error.
    if precision == "float16" or weights.ndim != 2 or "embed_positions" in name:
        return {name: halves}
    return blocks.quantize(weights, "int8" if _SENSITIVE.search(name) else precision).named(name)
