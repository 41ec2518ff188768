"""A segment's text and words, made fit for one line of a file or a terminal."""

import re

from whisperdec.records import Segment, Word

# White space, controls, overrides of text direction, byte-order marks and lone surrogates.
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202d\u202e\ufeff\ud800-\udfff]+")


def single_spaced(text: str) -> str:
    """`text` with one space for each run of characters that could break or disturb a line."""
    return _BLANKS.sub(" ", text)


def one_line(text: str) -> str:
    return single_spaced(text).strip()


def current_words(segment: Segment) -> tuple[Word, ...]:
    """The segment's words, or none if someone has since corrected its text in a saved file."""
    joined = "".join(word.word for word in segment.words)
    return segment.words if one_line(joined) == one_line(segment.text) else ()
