"""Reading a checkpoint's text tokens."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from whisperdec.errors import ModelError

VOCABULARY_TENSOR = "vocab.json"
"""The name under which a converted model holds the bytes of that file."""


def read_vocabulary(source: Path, text_tokens: int) -> dict[str, int]:
    """The id of each token's spelling, from a folder or a converted model.

    Ids below `text_tokens` are all there.
    """
    # Both files hold the same table, and vocab.json holds nothing else to parse.
    paths = [source, source / "vocab.json", source / "tokenizer.json"]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise ModelError(f"{source} has neither vocab.json nor tokenizer.json")
    try:
        content = json.loads(_embedded(path) if path == source else path.read_bytes())
        ids: dict[str, int] = content["model"]["vocab"] if path == paths[-1] else content
        complete = set(ids.values()).issuperset(range(text_tokens))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is damaged or holds no vocabulary") from error
    # The English-only and multilingual vocabularies differ in where text ends.
    if not complete or ids.get("<|endoftext|>", text_tokens) != text_tokens:
        raise ModelError(f"{path} does not hold the {text_tokens} text tokens of this model")
    return ids


def _embedded(model: Path) -> bytes:
    with safe_open(model, "numpy") as file:
        return bytes(file.get_tensor(VOCABULARY_TENSOR))
