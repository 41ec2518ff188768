"""Making text fit for one line of a file or a terminal."""

import re

WORD_JOINER = "\u2060"
"""Invisible and of no width: it breaks up markup in formats that have no escapes."""

# White space, controls, overrides of text direction, byte-order marks and lone surrogates.
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202d\u202e\ufeff\ud800-\udfff]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_controls(text: str) -> str:
    """A document with the characters that command a terminal spelled out, as JSON would."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def single_spaced(text: str) -> str:
    """`text` with one space for each run of characters that could break or disturb a line."""
    return _BLANKS.sub(" ", text)


def one_line(text: str) -> str:
    return single_spaced(text).strip()
