"""The recordings in a folder or a list, each with its path relative to an output folder."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from whisperdec.errors import OptionError
from whisperdec.textfile import decoded, read_bytes

STANDARD_STREAM = "-"
MEDIA_SUFFIX = re.compile(
    r"\.(3gp|aac|ac3|aif[cf]?|amr|ape|au|avi|caf|flac|flv|m2ts|m4[abv]|mk[av]|mov|mp[234g]|mpeg"
    r"|mpga|m?ts|og[agv]|opus|spx|w64|wav|webm|wm[av]|wv)",
    re.IGNORECASE,
)
"""What counts as a recording in a folder. A file that is named is always tried."""
_LINE = re.compile(r'"(.+)"|(.+)')
_RAW_BYTE = re.compile(r"[\udc80-\udcff]")

Found = Iterator[tuple[str, Path]]


def recordings(name: str) -> Found:
    path = Path(name)
    if name == STANDARD_STREAM:
        yield name, Path("stdin")
    elif not _is_folder(name):
        yield name, Path(path.name or "audio")
    else:
        yield from ((str(file), _or_audio(file.relative_to(path))) for file in _media(path))


def listed(list_name: str, encoding: str | None) -> Found:
    """Paths below the current folder keep their folders. Others lose those that they all share."""
    names = _names(list_name, encoding)
    places = {name: Path(os.path.normpath(name)) for name in names}
    outside = {
        name: Path(os.path.normpath(place.absolute())).parts[1:]
        for name, place in places.items()
        if place.anchor or ".." in place.parts
    }
    levels = zip(*(parts[:-1] for parts in outside.values()), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    places |= {name: Path(*parts[shared:]) for name, parts in outside.items()}
    for name, place in places.items():
        if _is_folder(name):
            yield from ((source, place / below) for source, below in recordings(name))
        else:
            yield f"./{name}" if name == STANDARD_STREAM else name, _or_audio(place)


def _names(list_name: str, encoding: str | None) -> list[str]:
    standard = list_name == STANDARD_STREAM
    data = sys.stdin.buffer.read() if standard else read_bytes(Path(list_name))
    # `find` writes each name's own bytes, which need not be text in any one encoding.
    raw = _lines(data.removeprefix(BOM_UTF8).decode(sys.getfilesystemencoding(), "surrogateescape"))
    if not encoding and any(_RAW_BYTE.search(name) and os.path.lexists(name) for name in raw):
        return raw
    return _lines(decoded(data, list_name, encoding))


def _lines(text: str) -> list[str]:
    lines = (_LINE.fullmatch(line.strip()) for line in re.split("[\r\n]", text))
    return [line[1] or line[2] for line in lines if line]


def _media(folder: Path) -> list[Path]:
    if not (files := list(_walk(folder))):
        raise OptionError(f"found no audio or video files in {folder}")
    return files


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """What cannot be looked into counts as a recording, so that it fails by name in its turn."""
    try:
        if (real := folder.resolve()) in above:  # A link has led round in a circle.
            return
        paths = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for path in paths:
        if _is_folder(path):
            yield from _walk(path, (*above, real))
        # Hidden files include the "._talk.mp3" that macOS leaves beside each real one.
        elif not path.name.startswith(".") and _may_be_media(path):
            yield path


def _may_be_media(path: Path) -> bool:
    """A broken link may stand for a whole disk. A pipe would be waited on for ever."""
    broken = not os.access(path, os.F_OK)
    return broken or (bool(MEDIA_SUFFIX.fullmatch(path.suffix)) and path.is_file())


def _is_folder(name: str | Path) -> bool:
    return os.path.isdir(name)  # noqa: PTH112 (pathlib raises for a name that is too long)


def _or_audio(place: Path) -> Path:
    return place if place.name else Path("audio")
