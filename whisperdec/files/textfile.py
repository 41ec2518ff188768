"""Reading a text file that a user has written."""

import re
from math import inf
from pathlib import Path

from whisperdec.errors import OptionError, TextError

MAX_CHARACTERS = 2_000_000
"""Over thirty hours of English."""
ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]
"""The first that fits is taken. UTF-32 and UTF-16 fit only with their byte-order marks."""

_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
# Nearly any bytes fit Windows-1252. Another alphabet shows as a run of accented letters, and
# damaged UTF-8 by its own accents and quotation marks.
_NOT_WESTERN = re.compile(
    rb"(?:[\xc0-\xff][\x80-\xbf]?){4}|[\xa1-\xff]{6}|\xc3[\xa0-\xbf]|\xe2\x80"
)


class ReadPath(str):
    """The path of a file whose text has been taken already, as a pipe's can be only once."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a script or a list of words."""
    limit = 4 * (MAX_CHARACTERS + 2)  # In any encoding, so many bytes hold too much.
    data = read_bytes(path, limit)
    if len(data) == limit:
        raise _too_long(str(path))
    return checked_text(decoded(data, str(path), encoding), str(path))


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise TextError(f"cannot read {path}: {error.strerror}") from error


def decoded(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text in `data`, without a byte-order mark. By default it is in one of `ENCODINGS`."""
    try:
        text = data.decode(encoding or _encoding_of(data, name))
    except LookupError as error:
        raise OptionError(f"unknown encoding {encoding!r}: try one such as cp1251") from error
    except UnicodeError as error:
        raise _not_text(name, encoding) from error
    if _NOT_TEXT.search(text):
        raise _not_text(name, encoding)
    return text.removeprefix("\ufeff")


def checked_text(text: str, name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise _too_long(name)
    if _NOT_TEXT.search(text):
        raise TextError(f"{name} is not text: it holds a NUL or half of a character")
    return text


def _encoding_of(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # A few names are too little for its statistics, so it only says which encodings fit.
    fits = from_bytes(data, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    encoding = min((fit.encoding for fit in fits), key=ENCODINGS.index, default=None)
    if encoding is None or (encoding == "cp1252" and _NOT_WESTERN.search(data)):
        raise _not_text(name, None)
    return encoding


def _not_text(name: str, encoding: str | None) -> TextError:
    tried = encoding or "UTF-8, UTF-16 or Windows-1252"
    return TextError(f"{name} is not text in {tried}: name its encoding with --encoding")


def _too_long(name: str) -> TextError:
    return TextError(f"{name} is over {MAX_CHARACTERS:,} characters: use it in parts")
