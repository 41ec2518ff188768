"""Option values that are lists, from the text of a flag or from Python's own values.

Each function gives a tuple that it would accept again, and raises ValueError or TypeError.
"""

import math
import operator
import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

MAX_CHARACTERS, MAX_PHRASE_LENGTH = 100_000, 100
MAX_BIAS = 1e4
_SEPARATORS = re.compile(r"[,;\t\r\n，、]")


def phrases(value: Any) -> tuple[str, ...]:
    """Words or phrases in a list, or parted by commas or line breaks."""
    parts = (part for text in _listed(value) for part in _SEPARATORS.split(text))
    tidied = (" ".join(unicodedata.normalize("NFC", part).split()).strip('" ') for part in parts)
    found = tuple(dict.fromkeys(filter(None, tidied)))
    lengths = list(map(len, found))
    if sum(lengths) > MAX_CHARACTERS or max(lengths, default=0) > MAX_PHRASE_LENGTH:
        raise ValueError(
            f"give at most {MAX_PHRASE_LENGTH} characters between commas, {MAX_CHARACTERS:,} in all"
        )
    return found


def texts(value: Any) -> tuple[str, ...]:
    found = tuple(_listed(value))
    if not all(isinstance(text, str) and any(map(str.isalnum, text)) for text in found):
        raise ValueError("each text needs a letter or a digit")
    return found


def biases(value: Any) -> tuple[tuple[int | str, float], ...]:
    """A mapping from ids or tokens' texts to amounts, or strings such as "11=-5"."""
    items = value.items() if isinstance(value, Mapping) else _listed(value)
    pairs = (_bias(item) if isinstance(item, str) else item for item in items)
    found = {key if isinstance(key, str) else operator.index(key): float(x) for key, x in pairs}
    if not all(amount <= MAX_BIAS for amount in found.values()):
        raise ValueError(f"a bias is a number from -inf to {MAX_BIAS:.0f}")
    return tuple(found.items())


def patterns(value: Any) -> tuple[tuple[int | None, ...], ...]:
    """Strings such as "13 * 13", or lists of ids with None for any token."""

    def element(item: Any) -> int | None:
        if item in ("*", None):
            return None
        return int(item) if isinstance(item, str) else operator.index(item)

    lists = (p.replace(",", " ").split() if isinstance(p, str) else p for p in _listed(value))
    found = tuple(tuple(map(element, items)) for items in lists)
    if not all(found):
        raise ValueError("a pattern needs at least one id or *")
    return found


def times(value: Any) -> tuple[float, ...]:
    """Seconds in a list or with commas: start, end, start and so on."""
    found = tuple(map(float, value.split(",") if isinstance(value, str) else value))
    steps = [later - earlier for earlier, later in pairwise([0, *found])]
    # A clip may start where the last one ended, but must have a length.
    if not all(math.isfinite(step) and step >= 0 for step in steps) or not all(steps[1::2]):
        raise ValueError("give seconds as start,end,start,end in rising order")
    return found


def _bias(text: str) -> tuple[int | str, str]:
    token, equals, amount = text.rpartition("=")
    if not equals:
        raise ValueError(f"{text!r} is not TOKEN=BIAS")
    return int(token) if token.isdecimal() else token, amount


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)
