"""Reading Hugging Face, OpenAI and converted checkpoints into one set of names. None runs code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors.torch import load_file
from torch import Tensor

from whisperdec.errors import ModelError
from whisperdec.model.checkpoints import hub
from whisperdec.model.checkpoints.blocks import Blocks, dense, gather
from whisperdec.model.checkpoints.metadata import (
    find_vocabulary,
    is_safetensors,
    read_config,
    reading,
    unpickle,
)
from whisperdec.model.checkpoints.releases import release_of
from whisperdec.model.config import AUDIO_POSITIONS, TEXT_POSITIONS, Config

Stored = dict[str, Tensor | Blocks]

WIDTH_STEP = 128

_EMBEDDINGS, _OUTPUT = "decoder.embed_tokens.weight", "proj_out.weight"
_OPTIONAL = re.compile(r"^proj_out|k_proj\.bias")

_FROM_OPENAI = {
    ".blocks.": ".layers.",
    ".attn.": ".self_attn.",
    ".attn_ln.": ".self_attn_layer_norm.",
    ".cross_attn.": ".encoder_attn.",
    ".cross_attn_ln.": ".encoder_attn_layer_norm.",
    ".query.": ".q_proj.",
    ".key.": ".k_proj.",
    ".value.": ".v_proj.",
    ".out.": ".out_proj.",
    ".mlp.0.": ".fc1.",
    ".mlp.2.": ".fc2.",
    ".mlp_ln.": ".final_layer_norm.",
    ".ln_post.": ".layer_norm.",
    ".ln.": ".layer_norm.",
    ".token_embedding.": ".embed_tokens.",
    ".positional_embedding": ".embed_positions.weight",
}


class Readable(Protocol):
    """What a back end needs of any network's checkpoint."""

    @property
    def files(self) -> list[Path]: ...

    @property
    def config(self) -> object: ...

    def parts(self) -> Iterator[dict[str, Tensor]]: ...


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    files: list[Path]
    config: Config

    @classmethod
    def open(cls, name: str | Path) -> "Checkpoint":
        with reading(name):
            path = hub.locate(name)
            files = hub.weight_files(path) if path.is_dir() else [path]
        if not files:
            raise ModelError(f"{name} is not a Whisper checkpoint: no config.json with weights")
        config = read_config(path)
        release = release_of(cls(path, files, config).tensors())
        return cls(path, files, replace(config, release=release))

    @property
    def vocabulary(self) -> Path:
        """The folder or converted file to read the tokenizer from."""
        return find_vocabulary(self.path, self.config)

    @property
    def sources(self) -> list[Path]:
        """The files that make up the checkpoint: weights, settings and vocabulary."""
        return [*self.files, *self.path.glob("*.json"), *self.vocabulary.glob("*.json")]

    def tensors(self) -> Stored:
        """Just the weights that the network uses, mapped and checked, by Hugging Face's names."""
        with reading(self.path):
            found = gather({n: t for file in self.files for n, t in read_tensors(file).items()})
            if _is_tied(found):
                del found[_OUTPUT]
            return _checked(found, self.config)

    def parts(self) -> Iterator[dict[str, Tensor]]:
        """The weights under the network's names, a layer at a time so that memory stays low."""
        with reading(self.path):
            yield from _fused(self.tensors(), self.config)


def read_tensors(file: Path) -> dict[str, Tensor]:
    """Map a weights file into memory, under Hugging Face's names."""
    with reading(file):
        tensors: Any = load_file(file) if is_safetensors(file) else unpickle(file)
        if "model_state_dict" in tensors:
            tensors = {_hub_name(name): t for name, t in tensors["model_state_dict"].items()}
        return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}


def _hub_name(name: str) -> str:
    for openai, ours in _FROM_OPENAI.items():
        name = name.replace(openai, ours)
    return name


def _is_tied(stored: Stored) -> bool:
    """Whether the output layer is a second copy of the embeddings, as pickled files have it."""
    return _OUTPUT in stored and torch.equal(dense(stored[_OUTPUT]), dense(stored[_EMBEDDINGS]))


def _checked(found: Stored, config: Config) -> Stored:
    """The tensors, with their shapes checked, since the int8 kernels trust every size."""
    stored = {}
    for name, wanted in _shapes(config):
        if name not in found and _OPTIONAL.search(name):
            continue
        stored[name] = weights = found[name]
        if weights.shape != wanted or config.width % WIDTH_STEP:
            raise ModelError(
                f"{name} has the shape {tuple(weights.shape)}, which does not fit Whisper"
            )
        if isinstance(weights, Tensor) and not weights.is_floating_point():
            raise ModelError(f"{name} holds {weights.dtype}, from a quantiser other than ours")
    return stored


def _shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the name and expected shape of each of Whisper's tensors."""
    width = config.width

    def layer(name: str, *shape: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        yield f"{name}.weight", shape
        yield f"{name}.bias", shape[:1]

    yield _EMBEDDINGS, (config.vocab_size, width)
    yield _OUTPUT, (config.vocab_size, width)
    yield from layer("encoder.conv1", width, config.mel_bins, 3)
    yield from layer("encoder.conv2", width, width, 3)
    for side, positions, depth, attentions in (
        ("encoder", AUDIO_POSITIONS, config.encoder_layers, ["self_attn"]),
        ("decoder", TEXT_POSITIONS, config.decoder_layers, ["self_attn", "encoder_attn"]),
    ):
        yield f"{side}.embed_positions.weight", (positions, width)
        yield from layer(f"{side}.layer_norm", width)
        for at in (f"{side}.layers.{index}" for index in range(depth)):
            for attention in attentions:
                yield from layer(f"{at}.{attention}_layer_norm", width)
                for part in ("q", "k", "v", "out"):
                    yield from layer(f"{at}.{attention}.{part}_proj", width, width)
            yield from layer(f"{at}.final_layer_norm", width)
            yield from layer(f"{at}.fc1", 4 * width, width)
            yield from layer(f"{at}.fc2", width, 4 * width)


def _fused(stored: Stored, config: Config) -> Iterator[dict[str, Tensor]]:
    """Join the projections that share an input, and give each linear layer its norm."""

    def read(name: str) -> Tensor:
        return dense(stored[name])

    def layer(name: str, *sources: str, norm: str = "") -> dict[str, Tensor]:
        weights = [read(f"{source}.weight") for source in sources]
        biases = [
            dense(stored.get(f"{source}.bias", weight.new_zeros(len(weight))))
            for source, weight in zip(sources, weights, strict=True)
        ]
        # A convolution becomes a product with three frames laid end to end.
        weight = weights[0].movedim(1, -1).flatten(1) if len(weights) == 1 else torch.cat(weights)
        parts = {"weight": weight, "bias": torch.cat(biases)}
        if norm:
            parts |= {"gain": read(f"{norm}.weight"), "shift": read(f"{norm}.bias")}
        return {f"{name}.{part}": tensor for part, tensor in parts.items()}

    def block(name: str, at: str) -> Iterator[dict[str, Tensor]]:
        qkv = [f"{at}.self_attn.{part}_proj" for part in "qkv"]
        yield layer(f"{name}.qkv", *qkv, norm=f"{at}.self_attn_layer_norm")
        yield layer(f"{name}.out", f"{at}.self_attn.out_proj")
        yield layer(f"{name}.up", f"{at}.fc1", norm=f"{at}.final_layer_norm")
        yield layer(f"{name}.down", f"{at}.fc2")

    yield {
        "mel_filter": read("encoder.conv1.weight"),
        "mel_bias": read("encoder.conv1.bias"),
        "audio_positions": read("encoder.embed_positions.weight"),
        "text_positions": read("decoder.embed_positions.weight"),
        "embeddings": read(_EMBEDDINGS),
    }
    yield layer("downsample", "encoder.conv2")
    for index in range(config.encoder_layers):
        yield from block(f"encoder.{index}", f"encoder.layers.{index}")
    for index in range(config.decoder_layers):
        name, cross = f"decoder.{index}", f"decoder.layers.{index}.encoder_attn"
        yield from block(name, f"decoder.layers.{index}")
        yield layer(f"{name}.cross_q", f"{cross}.q_proj", norm=f"{cross}_layer_norm")
        yield layer(
            f"{name}.cross_kv", f"{cross}.k_proj", f"{cross}.v_proj", norm="encoder.layer_norm"
        )
        yield layer(f"{name}.cross_out", f"{cross}.out_proj")
    output = "proj_out" if _OUTPUT in stored else "decoder.embed_tokens"
    yield layer("logits", output, norm="decoder.layer_norm")
