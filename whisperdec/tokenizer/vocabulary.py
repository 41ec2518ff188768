"""Reading a checkpoint's text tokens."""

import json
from pathlib import Path

from whisperdec.errors import ModelError


def read_vocabulary(folder: Path, text_tokens: int) -> dict[str, int]:
    """The id of each token's spelling. Ids below `text_tokens` are all there."""
    # Both files hold the same table, and vocab.json holds nothing else to parse.
    paths = [folder / "vocab.json", folder / "tokenizer.json"]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise ModelError(f"{folder} has neither vocab.json nor tokenizer.json")
    try:
        content = json.loads(path.read_bytes())
        ids: dict[str, int] = content if path.stem == "vocab" else content["model"]["vocab"]
        complete = set(ids.values()).issuperset(range(text_tokens))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is damaged or holds no vocabulary") from error
    # The English-only and multilingual vocabularies differ in where text ends.
    if not complete or ids.get("<|endoftext|>", text_tokens) != text_tokens:
        raise ModelError(f"{path} does not hold the {text_tokens} text tokens of this model")
    return ids
