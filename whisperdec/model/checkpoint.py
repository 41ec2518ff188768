"""Reading Hugging Face and OpenAI checkpoints into one set of names. Neither can run code."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from whisperdec.errors import ModelError
from whisperdec.model import hub
from whisperdec.model.config import AUDIO_POSITIONS, TEXT_POSITIONS, Config

VOCAB_SIZES = (51864, 51865, 51866)
WIDTH_STEP = 128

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
            config = _hub_config(path) if path.is_dir() else _openai_config(path)
        if config.vocab_size not in VOCAB_SIZES:
            raise ModelError(
                f"{name} has {config.vocab_size} tokens, unlike any Whisper vocabulary"
            )
        return cls(path, files, config)

    @property
    def vocabulary(self) -> Path:
        """The folder to read the tokenizer from."""
        if hub.has_vocabulary(self.path):
            return self.path
        return hub.stock_vocabulary(multilingual=self.config.vocab_size > VOCAB_SIZES[0])

    def parts(self) -> Iterator[dict[str, Tensor]]:
        """The weights under the network's names, a layer at a time so that memory stays low."""
        stored = {
            name: tensor for file in self.files for name, tensor in read_tensors(file).items()
        }
        with reading(self.path):
            _check_shapes(stored, self.config)
            yield from _fused(stored, self.config)


def read_tensors(file: Path) -> dict[str, Tensor]:
    """Map a weights file into memory, under Hugging Face's names."""
    with reading(file):
        tensors: Any = load_file(file) if file.suffix == ".safetensors" else _unpickle(file)
        if "model_state_dict" in tensors:
            tensors = {_hub_name(name): t for name, t in tensors["model_state_dict"].items()}
        return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Turn whatever a foreign or damaged checkpoint raises into one line."""
    try:
        yield
    except pickle.UnpicklingError as error:
        raise ModelError(f"{name} holds more than weights, so it is not safe to load") from error
    except KeyError as error:
        raise ModelError(f"{name} is not a checkpoint of this kind: it lacks {error}") from error
    except OSError as error:
        raise ModelError(f"cannot read {name}: {error.strerror or error}") from error
    except (SafetensorError, RuntimeError, EOFError, ValueError, TypeError, IndexError) as error:
        raise ModelError(f"{name} is damaged, or is not a checkpoint") from error


def _unpickle(file: Path) -> Any:
    return torch.load(file, map_location="cpu", weights_only=True, mmap=True)


def _hub_name(name: str) -> str:
    for openai, ours in _FROM_OPENAI.items():
        name = name.replace(openai, ours)
    return name


def _hub_config(folder: Path) -> Config:
    shape = json.loads((folder / "config.json").read_bytes())
    keys = "d_model", "encoder_layers", "decoder_layers", "num_mel_bins", "vocab_size"
    return Config(*(shape[key] for key in keys))


def _openai_config(file: Path) -> Config:
    shape = _unpickle(file)["dims"]
    keys = "n_audio_state", "n_audio_layer", "n_text_layer", "n_mels", "n_vocab"
    return Config(*(shape[key] for key in keys))


def _check_shapes(stored: dict[str, Tensor], config: Config) -> None:
    """The int8 kernels trust every size, so weights that disagree must not reach them."""
    width = config.width
    matrices = {
        "conv1": (width, config.mel_bins, 3),
        "conv2": (width, width, 3),
        "fc1": (4 * width, width),
        "fc2": (width, 4 * width),
        "embed_tokens": (config.vocab_size, width),
        "proj_out": (config.vocab_size, width),
    }
    for name, tensor in stored.items():
        if not name.startswith(("encoder.", "decoder.", "proj_out.")):
            continue
        layer, part = name.split(".")[-2:]
        positions = AUDIO_POSITIONS if name.startswith("encoder") else TEXT_POSITIONS
        shape = matrices.get(layer, (positions if layer == "embed_positions" else width, width))
        wanted = shape[:1] if part == "bias" or layer.endswith("norm") else shape
        if tensor.shape != wanted or width % WIDTH_STEP:
            raise ModelError(
                f"{name} has the shape {tuple(tensor.shape)}, which does not fit Whisper"
            )


def _fused(stored: dict[str, Tensor], config: Config) -> Iterator[dict[str, Tensor]]:
    """Join the projections that share an input, and give each linear layer its norm."""

    def layer(name: str, *sources: str, norm: str = "") -> dict[str, Tensor]:
        weights = [stored[f"{source}.weight"] for source in sources]
        biases = [
            stored.get(f"{source}.bias", weight.new_zeros(len(weight)))
            for source, weight in zip(sources, weights, strict=True)
        ]
        # A convolution becomes a product with three frames laid end to end.
        weight = weights[0].movedim(1, -1).flatten(1) if len(weights) == 1 else torch.cat(weights)
        parts = {"weight": weight, "bias": torch.cat(biases)}
        if norm:
            parts |= {"gain": stored[f"{norm}.weight"], "shift": stored[f"{norm}.bias"]}
        return {f"{name}.{part}": tensor for part, tensor in parts.items()}

    def block(name: str, at: str) -> Iterator[dict[str, Tensor]]:
        qkv = [f"{at}.self_attn.{part}_proj" for part in "qkv"]
        yield layer(f"{name}.qkv", *qkv, norm=f"{at}.self_attn_layer_norm")
        yield layer(f"{name}.out", f"{at}.self_attn.out_proj")
        yield layer(f"{name}.up", f"{at}.fc1", norm=f"{at}.final_layer_norm")
        yield layer(f"{name}.down", f"{at}.fc2")

    yield {
        "mel_filter": stored["encoder.conv1.weight"],
        "mel_bias": stored["encoder.conv1.bias"],
        "audio_positions": stored["encoder.embed_positions.weight"],
        "text_positions": stored["decoder.embed_positions.weight"],
        "embeddings": stored["decoder.embed_tokens.weight"],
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
    output = "proj_out" if "proj_out.weight" in stored else "decoder.embed_tokens"
    yield layer("logits", output, norm="decoder.layer_norm")
