"""Keeping text from being taken for markup or commands, where several outputs share the risk."""

import re

WORD_JOINER = "\u2060"
"""Invisible and of no width: it breaks up markup in formats that have no escapes."""

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Whatever stands in braces is hidden, and renderers share no escape for them: use look-alikes.
_OVERRIDES = str.maketrans({"{": "❴", "}": "❵", "\\": "\\" + WORD_JOINER})


def escape_controls(text: str) -> str:
    """`text` with the control characters that a terminal obeys spelled out, as JSON would."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def escape_overrides(text: str) -> str:
    r"""`text` in which ASS codes such as `{\an8}` and `\N` are shown rather than obeyed."""
    return text.translate(_OVERRIDES)
