"""Making text fit for one line of a file or a terminal."""

import re

WORD_JOINER = "\u2060"
"""Invisible and of no width: it breaks up markup in formats that have no escapes."""

# White space, controls, overrides of text direction, byte-order marks and lone surrogates.
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202d\u202e\ufeff\ud800-\udfff]+")


def single_spaced(text: str) -> str:
    """`text` with one space for each run of characters that could break or disturb a line."""
    return _BLANKS.sub(" ", text)


def one_line(text: str) -> str:
    return single_spaced(text).strip()
