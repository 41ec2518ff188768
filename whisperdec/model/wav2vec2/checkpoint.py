"""Reading a Hugging Face `Wav2Vec2ForCTC` checkpoint into the network's names."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from whisperdec.errors import ModelError
from whisperdec.model.checkpoints import hub
from whisperdec.model.checkpoints.checkpoint import WIDTH_STEP, read_tensors
from whisperdec.model.checkpoints.metadata import reading
from whisperdec.model.config import HEAD_WIDTH

ENGLISH = "facebook/wav2vec2-base-960h"
SAMPLE_RATE, FRAME_SAMPLES = 16_000, 320

Part = dict[str, Tensor]


@dataclass(frozen=True)
class Config:
    """The network's shape, under the names that config.json has."""

    conv_dim: list[int]
    conv_kernel: list[int]
    conv_stride: list[int]
    conv_bias: bool
    feat_extract_norm: str
    """Either "layer", after each convolution, or "group": over time, and after the first alone."""
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    num_conv_pos_embeddings: int
    num_conv_pos_embedding_groups: int
    do_stable_layer_norm: bool
    """Whether a block's norms come before its two halves, as in Whisper, or after them."""
    vocab_size: int
    pad_token_id: int

    @property
    def head_width(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def suits_int8(self) -> bool:
        widths = *self.conv_dim, self.hidden_size, self.intermediate_size
        whole_heads = self.hidden_size == HEAD_WIDTH * self.num_attention_heads
        return whole_heads and not any(width % WIDTH_STEP for width in widths)

    @property
    def overhang(self) -> int:
        """The samples that a frame draws on beyond its own."""
        samples = 1
        for kernel, stride in zip(self.conv_kernel[::-1], self.conv_stride[::-1], strict=True):
            samples = (samples - 1) * stride + kernel
        return samples - FRAME_SAMPLES


@dataclass(frozen=True)
class Checkpoint:
    files: list[Path]
    config: Config
    letters: dict[str, int]
    normalizes: bool
    """Whether it takes audio of zero mean and unit variance."""

    @classmethod
    def open(cls, name: str | Path) -> Self:
        with reading(name):
            folder = hub.locate(name, sizes={})
            files, settings = hub.weight_files(folder), _json(folder / "config.json")
            if not (files and _is_supported(settings) and (ids := _json(folder / "vocab.json"))):
                raise ModelError(
                    f"{name} is not a Wav2Vec2ForCTC checkpoint with a vocab.json, "
                    "20 ms frames and no adapters"
                )
            audio = _json(folder / "preprocessor_config.json")
            if audio.get("sampling_rate", SAMPLE_RATE) != SAMPLE_RATE:
                raise ModelError(f"{name} does not take audio at {SAMPLE_RATE} Hz")
            config = Config(**{field.name: settings[field.name] for field in fields(Config)})
            letters = {letter: id for letter, id in ids.items() if id < config.vocab_size}
        return cls(files, config, letters, audio.get("do_normalize", True))

    def parts(self) -> Iterator[Part]:
        with reading(self.files[0].parent):
            found = (item for file in self.files for item in read_tensors(file).items())
            stored = _Stored({name.removeprefix("wav2vec2."): tensor for name, tensor in found})
            yield from _convolutions(stored, self.config)
            yield from _transformer(stored, self.config)


class _Stored(Part):
    def read(self, name: str, *shape: int) -> Tensor:
        """A tensor in float32, with its shape checked, since the int8 kernels trust every size."""
        if self[name].shape != shape:
            raise ModelError(f"{name} has the shape {tuple(self[name].shape)}, not {shape}")
        return self[name].float()

    def linear(self, name: str, sources: list[str], outputs: int, inputs: int) -> Part:
        weights = [self.read(f"{source}.weight", outputs, inputs) for source in sources]
        biases = [self.read(f"{source}.bias", outputs) for source in sources]
        return {f"{name}.weight": torch.cat(weights), f"{name}.bias": torch.cat(biases)}

    def norm(self, name: str, source: str, width: int) -> Part:
        gain, shift = (self.read(f"{source}.{part}", width) for part in ("weight", "bias"))
        return {f"{name}.gain": gain, f"{name}.shift": shift}


def _convolutions(stored: _Stored, config: Config) -> Iterator[Part]:
    """Yield each convolution as a linear layer over patches. The first is too narrow for int8."""
    shapes = zip(config.conv_dim, [1, *config.conv_dim], config.conv_kernel, strict=False)
    for index, (width, *others) in enumerate(shapes):
        name, at = f"convolution.{index}", f"feature_extractor.conv_layers.{index}"
        weight = stored.read(f"{at}.conv.weight", width, *others).mT.flatten(1)
        bias = stored.read(f"{at}.conv.bias", width) if config.conv_bias else torch.zeros(width)
        yield {f"{name}.{'weight' if index else 'filter'}": weight, f"{name}.bias": bias}
        if config.feat_extract_norm == "layer" or not index:
            yield stored.norm(f"{name}.after", f"{at}.layer_norm", width)


def _transformer(stored: _Stored, config: Config) -> Iterator[Part]:
    """Yield the blocks. A pre-norm joins the layer that it feeds, and a post-norm is `after`."""
    width, inner, first = config.hidden_size, config.intermediate_size, config.do_stable_layer_norm
    at, channels = "feature_projection", config.conv_dim[-1]
    yield stored.linear("projection", [f"{at}.projection"], width, channels)
    yield stored.norm("projection", f"{at}.layer_norm", channels)
    yield _positions(stored, config)
    for index in range(config.num_hidden_layers):
        name, at = f"block.{index}", f"encoder.layers.{index}"
        qkv = [f"{at}.attention.{part}_proj" for part in "qkv"]
        yield stored.linear(f"{name}.qkv", qkv, width, width)
        yield stored.linear(f"{name}.out", [f"{at}.attention.out_proj"], width, width)
        yield stored.linear(f"{name}.up", [f"{at}.feed_forward.intermediate_dense"], inner, width)
        yield stored.linear(f"{name}.down", [f"{at}.feed_forward.output_dense"], width, inner)
        owners = ("qkv", "up") if first else ("out.after", "down.after")
        for owner, source in zip(owners, ("layer_norm", "final_layer_norm"), strict=True):
            yield stored.norm(f"{name}.{owner}", f"{at}.{source}", width)
    yield stored.linear("letters", ["lm_head"], config.vocab_size, width)
    yield stored.norm("letters" if first else "positions.after", "encoder.layer_norm", width)


def _positions(stored: _Stored, config: Config) -> Part:
    """The positional convolution, stored as a length and a direction under either pair of names."""
    at = "encoder.pos_conv_embed.conv"
    width, reach = config.hidden_size, config.num_conv_pos_embeddings
    names = [f"{at}.weight_g", f"{at}.weight_v"]
    if names[0] not in stored:
        names = [f"{at}.parametrizations.weight.original{index}" for index in (0, 1)]
    length = stored.read(names[0], 1, 1, reach)
    direction = stored.read(names[1], width, width // config.num_conv_pos_embedding_groups, reach)
    return {
        "positions.filter": length * direction / direction.norm(dim=(0, 1), keepdim=True),
        "positions.bias": stored.read(f"{at}.bias", width),
    }


def _json(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def _is_supported(settings: dict[str, Any]) -> bool:
    return (
        settings.get("model_type") == "wav2vec2"
        and math.prod(settings["conv_stride"]) == FRAME_SAMPLES
        and not (settings.get("add_adapter") or settings.get("adapter_attn_dim"))
    )
