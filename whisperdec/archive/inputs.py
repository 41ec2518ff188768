"""The recordings in a folder or a list, each with its path relative to an output folder."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from whisperdec.errors import OptionError
from whisperdec.files.textfile import decoded, read_bytes

STANDARD_STREAM = "-"
MEDIA_SUFFIX = re.compile(
    r"\.(3gp|aac|ac3|aif[cf]?|amr|ape|au|avi|caf|flac|flv|m2ts|m4[abv]|mk[av]|mov|mp[234g]|mpeg"
    r"|mpga|m?ts|og[agv]|opus|spx|w64|wav|webm|wm[av]|wv)",
    re.IGNORECASE,
)
"""The extensions searched for in a folder. A file given by name is tried whatever its own."""
_LINE = re.compile(r'"(.+)"|(.+)')
_RAW_BYTE = re.compile(r"[\udc80-\udcff]")

Found = Iterator[tuple[str, Path]]
"""Pairs of a source and its path relative to the output folder."""


def recordings(name: str) -> Found:
    """The recordings that one argument names: a file, a folder or standard input."""
    path = Path(name)
    if name == STANDARD_STREAM:
        yield name, Path("stdin")
    elif not _is_folder(name):
        yield name, Path(path.name or "audio")
    else:
        yield from ((str(file), _with_name(file.relative_to(path))) for file in _media(path))


def listed(list_name: str, encoding: str | None) -> Found:
    """The recordings that a list file names.

    Paths inside the current folder are kept whole. The others lose their common leading folders.
    """
    names = _names(list_name, encoding)
    paths = {name: Path(os.path.normpath(name)) for name in names}
    outside = {
        name: Path(os.path.normpath(relative.absolute())).parts[1:]
        for name, relative in paths.items()
        if relative.anchor or ".." in relative.parts
    }
    levels = zip(*(parts[:-1] for parts in outside.values()), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    paths |= {name: Path(*parts[shared:]) for name, parts in outside.items()}
    for name, relative in paths.items():
        if _is_folder(name):
            yield from ((source, relative / below) for source, below in recordings(name))
        else:
            yield f"./{name}" if name == STANDARD_STREAM else name, _with_name(relative)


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


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the media files below `folder`, and unreadable folders, to be reported as failures."""
    try:
        if (real := folder.resolve()) in ancestors:  # A cycle of symbolic links.
            return
        paths = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for path in paths:
        if _is_folder(path):
            yield from _walk(path, (*ancestors, real))
        # Hidden files include the "._talk.mp3" that macOS leaves beside each real one.
        elif not path.name.startswith(".") and _may_be_media(path):
            yield path


def _may_be_media(path: Path) -> bool:
    """True also for a broken link, which may be an unmounted disk. False for pipes, which block."""
    broken = not os.access(path, os.F_OK)
    return broken or (bool(MEDIA_SUFFIX.fullmatch(path.suffix)) and path.is_file())


def _is_folder(name: str | Path) -> bool:
    return os.path.isdir(name)  # noqa: PTH112 (pathlib raises for a name that is too long)


def _with_name(relative: Path) -> Path:
    return relative if relative.name else Path("audio")
