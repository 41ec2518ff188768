"""Reading a text file that a user has written."""

import re
from pathlib import Path

from whisperdec.errors import TextError

MAX_CHARACTERS = 2_000_000
"""Over thirty hours of English."""
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return checked_text(file.read(MAX_CHARACTERS + 1), str(path))
    except OSError as error:
        raise TextError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TextError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def checked_text(text: str, name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise TextError(f"{name} is over {MAX_CHARACTERS:,} characters: use it in parts")
    if _NOT_TEXT.search(text):
        raise TextError(f"{name} is not UTF-8 text: save it as UTF-8")
    return text
