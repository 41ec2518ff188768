"""The header of a converted model: one safetensors file, which docs/convert.md specifies.

Users keep these files, so every version that was ever written must stay readable.
"""

import json
from pathlib import Path
from typing import Literal

from safetensors import safe_open

from whisperdec.errors import ModelError
from whisperdec.model.config import Config

Precision = Literal["int8", "q4_0", "q4_1", "float16"]

VERSION = 1
"""Raise this when an older release would misread a new file."""
_KEY = "whisperdec"


def metadata(config: Config, precision: Precision) -> dict[str, str]:
    # Safetensors writes several keys in any order, and a conversion should repeat to the byte.
    header = {
        "version": VERSION,
        "precision": precision,
        "config": config.to_hub(),
        "generation_config": config.generation.to_hub(),
    }
    return {_KEY: json.dumps(header)}


def read_config(path: Path) -> Config:
    with safe_open(path, "numpy") as file:
        entries = file.metadata() or {}
    if _KEY not in entries:
        raise ModelError(
            f"{path} was not made by whisperdec convert: for Hugging Face weights, name the folder"
        )
    header = json.loads(entries[_KEY])
    if header["version"] > VERSION:
        raise ModelError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{VERSION}: upgrade whisperdec"
        )
    return Config.from_hub(header["config"], header.get("generation_config", {}))
