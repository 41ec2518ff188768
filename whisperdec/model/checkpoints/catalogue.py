"""Which models there are, and which of them are on this machine. The network is never used."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whisperdec.model.checkpoints import hub
from whisperdec.options.declaring import checks_keywords

_MILLIONS = {
    "tiny": 38,
    "base": 73,
    "small": 242,
    "medium": 764,
    "large": 1540,
    "turbo": 809,
    "distil-small": 166,
    "distil-medium": 394,
    "distil-large": 756,
}


@dataclass(frozen=True)
class ModelInfo:
    name: str
    """What `load` takes."""
    aliases: tuple[str, ...]
    repository: str
    parameters: int | None
    """Rounded, and known only for the named sizes."""
    path: Path | None
    """The cached folder, if all its weights are there."""
    size: int | None
    """The bytes of those weights."""


@checks_keywords
def list_models() -> list[ModelInfo]:
    """The named sizes, and then any other Whisper models in the Hugging Face cache."""
    named: dict[str, list[str]] = {}
    for name, repository in hub.MODELS.items():
        named.setdefault(repository, []).append(name)
    others = [_describe(r, []) for r in hub.cached_repositories() if r not in named]
    return [*(_describe(*entry) for entry in named.items()), *filter(_is_whisper, others)]


def _describe(repository: str, names: list[str]) -> ModelInfo:
    path = size = None
    # A damaged download counts as none.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (folder := hub.cached_folder(repository)) and (files := hub.weight_files(folder)):
            path, size = folder, sum(file.stat().st_size for file in files)
    name, *aliases = names or [repository]
    family = name.removesuffix(".en").partition("-v")[0]
    parameters = _MILLIONS[family] * 10**6 if names else None
    return ModelInfo(name, tuple(aliases), repository, parameters, path, size)


def _is_whisper(model: ModelInfo) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        if model.path:
            kind: str = json.loads((model.path / "config.json").read_bytes())["model_type"]
            return kind == "whisper"
    return False
