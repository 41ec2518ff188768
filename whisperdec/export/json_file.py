"""JSON: a superset of openai-whisper's, and the one format that holds a whole transcript."""

import json
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from whisperdec.errors import TextError
from whisperdec.export.typed_json import plain, typed
from whisperdec.files.textfile import decoded, read_bytes
from whisperdec.records import TranscriptRecord

FORMAT_VERSION = 1
"""Goes up only when older releases would misread a file. They pass over keys they do not know."""

_OPTIONAL = {"channel", "stop_reason"}

_T = TypeVar("_T", bound=TranscriptRecord)


def document(transcript: TranscriptRecord) -> dict[str, Any]:
    """The transcript as plain lists and dicts."""
    content = plain(transcript)
    content["segments"] = [{"id": i, **segment} for i, segment in enumerate(content["segments"])]
    for segment in content["segments"]:
        if not segment["words"]:
            del segment["words"]
    for record in [content, *content["segments"], *content["skipped"]]:
        for name in _OPTIONAL & record.keys():
            if record[name] is None:
                del record[name]
    return {"format_version": FORMAT_VERSION, "text": transcript.text, **content}


def render(transcript: TranscriptRecord) -> str:
    return json.dumps(document(transcript), ensure_ascii=False, allow_nan=False) + "\n"


def load(kind: type[_T], path: str | PathLike[str], encoding: str | None = None) -> _T:
    """A `kind` read from our own JSON or from openai-whisper's, which has no format version."""
    text = decoded(read_bytes(Path(path)), str(path), encoding)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TextError(f"{path} is not valid JSON: {error}") from error

    if not isinstance(content, dict) or "segments" not in content:
        raise TextError(f"{path} is not a transcript from whisperdec or openai-whisper")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TextError(f"{path} is in the newer format {version}; upgrade whisperdec to open it")
    try:
        return _from_openai(kind, content) if version is None else _from_ours(kind, content)
    except (ValueError, OverflowError) as error:
        raise TextError(f"{path} is damaged: {error}") from error


def _from_ours(kind: type[_T], content: dict[str, Any]) -> _T:
    if content["format_version"] != FORMAT_VERSION:
        raise ValueError("format_version is not valid")
    transcript: _T = typed(content, kind)
    for index, (before, segment) in enumerate(pairwise(transcript.segments), start=1):
        if segment.start < before.start:
            raise ValueError(f"segments[{index}] is out of order")
    return transcript


def _from_openai(kind: type[_T], content: dict[str, Any]) -> _T:
    """openai-whisper's files have no duration, and hold blank segments for discarded text."""
    transcript: _T = typed({"language": None, "duration": 0} | content, kind)
    segments = tuple(segment for segment in transcript.segments if segment.text.strip())
    duration = max([transcript.duration, *(segment.end for segment in segments)])
    return replace(transcript, segments=segments, duration=duration)
