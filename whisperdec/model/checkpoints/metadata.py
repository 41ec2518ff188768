"""What can be learnt of a checkpoint without its weights, and so without torch."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from whisperdec.errors import ModelError
from whisperdec.model.checkpoints import converted, hub
from whisperdec.model.config import Config
from whisperdec.options.declaring import checks_keywords
from whisperdec.tokenizer import Tokenizer

VOCAB_SIZES = (51864, 51865, 51866)


@checks_keywords
def load_tokenizer(name: str | Path = "small") -> Tokenizer:
    """The tokenizer of any model that `load` takes. No weights are downloaded."""
    with reading(name):
        path = hub.locate(name, weights=False)
    config = read_config(path)
    return Tokenizer.from_folder(find_vocabulary(path, config), config.vocab_size)


def read_config(path: Path) -> Config:
    """The settings in a Hugging Face folder, a converted file or an OpenAI file."""
    with reading(path):
        if path.is_dir():
            settings = _read_json(path / "config.json")
            # Older versions of transformers kept both kinds of settings in one file.
            own = path / "generation_config.json"
            config = Config.from_hub(settings, _read_json(own) if own.is_file() else settings)
        elif is_safetensors(path):
            config = converted.read_config(path)
        else:
            config = Config.from_openai(unpickle(path)["dims"])
    if config.vocab_size not in VOCAB_SIZES:
        raise ModelError(f"{path} has {config.vocab_size} tokens, unlike any Whisper vocabulary")
    return config


def _read_json(file: Path) -> Any:
    with reading(file):
        return json.loads(file.read_bytes())


def find_vocabulary(path: Path, config: Config) -> Path:
    """The folder or converted file to read a checkpoint's tokenizer from."""
    if hub.has_vocabulary(path) or is_safetensors(path):
        return path
    return hub.stock_vocabulary(multilingual=config.vocab_size > VOCAB_SIZES[0])


def is_safetensors(path: Path) -> bool:
    """Whether the file opens as safetensors does: eight bytes of length, then a JSON object."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def unpickle(file: Path) -> Any:
    import torch

    return torch.load(file, map_location="cpu", weights_only=True, mmap=True)


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Turn whatever reading a foreign or damaged checkpoint raises into a one-line error."""
    try:
        yield
    except pickle.UnpicklingError as error:
        raise ModelError(f"{name} holds more than weights, so it is not safe to load") from error
    except KeyError as error:
        raise ModelError(f"{name} is not a checkpoint of this kind: it lacks {error}") from error
    except OSError as error:
        cause = error.strerror or error
        raise ModelError(f"cannot read {error.filename or name}: {cause}") from error
    except SafetensorError as error:
        raise ModelError(f"{name} is cut short or damaged") from error
    except (RuntimeError, EOFError, ValueError, TypeError, IndexError, OverflowError) as error:
        raise ModelError(f"{name} is damaged, or is not a checkpoint") from error
