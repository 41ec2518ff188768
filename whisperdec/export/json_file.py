"""JSON: a superset of openai-whisper's, and the one format that holds a whole transcript."""

import json
import math
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from whisperdec.errors import TextError
from whisperdec.transcript import Transcript

FORMAT_VERSION = 1
"""Goes up only when older releases would misread a file. They pass over keys they do not know."""

_TIMES = ("start", "end", "duration")
_OPTIONAL = {"channel", "stop_reason"}
_MAX_SECONDS = 1e9
_field_types = cache(get_type_hints)


def document(transcript: Transcript) -> dict[str, Any]:
    """The transcript as plain lists and dicts."""
    content = _plain(transcript)
    content["segments"] = [{"id": i, **segment} for i, segment in enumerate(content["segments"])]
    for segment in content["segments"]:
        if not segment["words"]:
            del segment["words"]
    for record in [content, *content["segments"], *content["skipped"]]:
        for name in _OPTIONAL & record.keys():
            if record[name] is None:
                del record[name]
    return {"format_version": FORMAT_VERSION, "text": transcript.text, **content}


def render(transcript: Transcript) -> str:
    return json.dumps(document(transcript), ensure_ascii=False, allow_nan=False) + "\n"


def load(path: str | PathLike[str]) -> Transcript:
    """Read our own JSON or openai-whisper's, which has no format version."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise TextError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise TextError(f"{path} is not valid JSON: {error}") from error

    if not isinstance(content, dict) or "segments" not in content:
        raise TextError(f"{path} is not a transcript from whisperdec or openai-whisper")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TextError(f"{path} is in the newer format {version}; upgrade whisperdec to open it")
    try:
        return _from_openai(content) if version is None else _from_ours(content)
    except (ValueError, OverflowError) as error:
        raise TextError(f"{path} is damaged: {error}") from error


def _from_ours(content: dict[str, Any]) -> Transcript:
    if content["format_version"] != FORMAT_VERSION:
        raise ValueError("format_version is not valid")
    transcript: Transcript = _typed(content, Transcript, "")
    for index, (before, segment) in enumerate(pairwise(transcript.segments), start=1):
        if segment.start < before.start:
            raise ValueError(f"segments[{index}] is out of order")
    return transcript


def _from_openai(content: dict[str, Any]) -> Transcript:
    """Its files give no duration, and keep the segments whose text it has discarded."""
    transcript: Transcript = _typed({"language": None, "duration": 0} | content, Transcript, "")
    segments = tuple(segment for segment in transcript.segments if segment.text.strip())
    duration = max([transcript.duration, *(segment.end for segment in segments)])
    return replace(transcript, segments=segments, duration=duration)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return value


def _typed(value: Any, kind: Any, where: str) -> Any:
    """A JSON value as the annotated type `kind`, or a ValueError that says where it is not."""
    if get_origin(kind) is tuple:
        if isinstance(value, list):
            item_kind = get_args(kind)[0]
            return tuple(_typed(item, item_kind, f"{where}[{i}]") for i, item in enumerate(value))
    elif is_dataclass(kind):
        if isinstance(value, dict):
            return _record(value, kind, where)
    elif kind is float:
        if isinstance(value, int | float | None):
            number = math.nan if value is None else float(value)
            if not where.endswith(_TIMES) or abs(number) < _MAX_SECONDS:
                return number
    elif isinstance(value, kind):
        return value
    raise ValueError(f"{where} is not valid")


def _record(content: dict[str, Any], kind: Any, where: str) -> Any:
    values = {}
    for field in fields(kind):
        name, place = field.name, f"{where}.{field.name}".lstrip(".")
        if name in content:
            values[name] = _typed(content[name], _field_types(kind)[name], place)
        elif field.default is MISSING:
            raise ValueError(f"{place} is missing")
    return kind(**values)
