"""Finding a checkpoint's files: on disk, in the Hugging Face cache, or by downloading them."""

import json
import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path

from whisperdec.errors import ModelError

_SIZES = [size + variant for size in ("tiny", "base", "small", "medium") for variant in ("", ".en")]
_DISTILLED = ["small.en", "medium.en", "large-v2", "large-v3", "large-v3.5"]
MODELS = {
    **{name: f"openai/whisper-{name}" for name in _SIZES},
    "large-v1": "openai/whisper-large",
    "large-v2": "openai/whisper-large-v2",
    **dict.fromkeys(["large-v3", "large"], "openai/whisper-large-v3"),
    **dict.fromkeys(["turbo", "large-v3-turbo"], "openai/whisper-large-v3-turbo"),
    **{f"distil-{name}": f"distil-whisper/distil-{name}" for name in _DISTILLED},
}

VOCABULARIES = ("vocab.json", "tokenizer.json")
WEIGHT_FORMATS = ("model.safetensors", "pytorch_model.bin")
"""Names of weight files, best first. Either may be split into shards that an index names."""
_SETTINGS = ["config.json", "generation_config.json", "preprocessor_config.json", *VOCABULARIES]
_FILE_SUFFIXES = (".pt", ".safetensors")


def locate(name: str | Path, sizes: Mapping[str, str] = MODELS, *, weights: bool = True) -> Path:
    """The folder or file that holds the checkpoint `name`, downloaded if need be.

    Without `weights`, a download stops at the settings and the vocabulary.
    """
    path = Path(name).expanduser()
    # A size wins over a stray folder of that name; "./base" names the folder.
    if name not in sizes and path.exists():
        return path
    repository = sizes.get(name, name) if isinstance(name, str) else ""
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository) or path.suffix in _FILE_SUFFIXES:
        guess = get_close_matches(str(name), sizes, n=1)
        kinds = "a size such as base, a hub id" if sizes else "a hub id"
        hint = f"did you mean {guess[0]}?" if guess else f"give {kinds} or a path"
        raise ModelError(f"unknown model {str(name)!r}: {hint}")
    if not weights:
        return _fetch(repository, [_SETTINGS], lambda folder: (folder / "config.json").is_file())
    stages = [[*_SETTINGS, *_with_shards(form)] for form in WEIGHT_FORMATS]
    return _fetch(repository, stages, lambda folder: bool(weight_files(folder)))


def stock_vocabulary(multilingual: bool) -> Path:
    """A folder with Whisper's own vocabulary, for checkpoints that bring none."""
    return _fetch(MODELS["tiny" if multilingual else "tiny.en"], [["vocab.json"]], has_vocabulary)


def has_vocabulary(folder: Path) -> bool:
    return any((folder / name).is_file() for name in VOCABULARIES)


def weight_files(folder: Path) -> list[Path]:
    """The files that hold a folder's weights, or none unless all are there with their settings."""
    for name in WEIGHT_FORMATS:
        names, index = {name}, folder / f"{name}.index.json"
        # Saving a model whole, over one that was sharded, leaves the old index behind.
        if index.is_file() and not (folder / name).is_file():
            names = set(json.loads(index.read_bytes())["weight_map"].values())
        if all((folder / file).is_file() for file in {*names, "config.json"}):
            return sorted(folder / file for file in names)
    return []


def cached_folder(repository: str, file: str = "config.json") -> Path | None:
    """The repository's folder in the Hugging Face cache, if `file` has been downloaded to it."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    return Path(cached).parent if isinstance(cached, str) else None


def cached_repositories() -> list[str]:
    import huggingface_hub

    try:
        repositories = huggingface_hub.scan_cache_dir().repos
    except huggingface_hub.CacheNotFound:
        return []
    return sorted(entry.repo_id for entry in repositories if entry.repo_type == "model")


def cache_folder() -> Path:
    """whisperdec's own cache folder, for int8 weights and the records that a run resumes from."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "whisperdec")


def _with_shards(name: str) -> list[str]:
    return [name, f"{name}.index.json", name.replace(".", "-*.")]


def _fetch(repository: str, stages: list[list[str]], complete: Callable[[Path], bool]) -> Path:
    """Use the cache without touching the network, or download file patterns until `complete`."""
    import huggingface_hub
    from huggingface_hub import errors

    if (cached := cached_folder(repository, stages[0][0])) and complete(cached):
        return cached
    for patterns in stages:
        try:
            folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns))
        except errors.RepositoryNotFoundError as error:
            raise ModelError(f"unknown model {repository!r}: not on the hub, or private") from error
        except Exception as error:  # the hub's HTTP client raises errors of its own too
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ModelError(
                f"cannot download {repository}, which needs the network on first use: {cause}"
            ) from error
        if complete(folder):
            return folder
    raise ModelError(f"cannot download {repository}: it holds no model, or the network is down")
