"""How far a segment's words can be trusted."""

from whisperdec.export.text import one_line
from whisperdec.transcript import Segment, Word

DOUBTFUL = 0.5
"""Below this probability, the model thought a word more likely wrong than right."""
SURE = 0.8


def current_words(segment: Segment) -> tuple[Word, ...]:
    """The segment's words, or none if someone has since corrected its text in a saved file."""
    joined = "".join(word.word for word in segment.words)
    return segment.words if one_line(joined) == one_line(segment.text) else ()
