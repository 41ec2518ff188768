"""The timed lines printed while a recording is transcribed."""

from whisperdec.export.confidence import DOUBTFUL, SURE
from whisperdec.records import Segment, Word
from whisperdec.subtitles.clock import clock, milliseconds
from whisperdec.subtitles.labels import label
from whisperdec.subtitles.text import current_words, one_line, single_spaced

# The terminal's own palette, which its owner has matched to the background. Doubt is underlined
# as well, for those who cannot tell red from green.
_GREEN, _YELLOW, _RED_UNDERLINED, _PLAIN = "\x1b[32m", "\x1b[33m", "\x1b[31;4m", "\x1b[0m"


def timed_line(item: Segment | Word, color: bool = False) -> str:
    """`[00:00.000 --> 00:04.000] text`, with hours only once there are any."""
    start, end = (clock(milliseconds(t)).removeprefix("00:") for t in (item.start, item.end))
    if isinstance(item, Word):
        text = (_tinted(item) if color else single_spaced(item.word)).strip()
    elif color and (words := current_words(item)):
        text = label(item.channel) + " ".join("".join(map(_tinted, words)).split())
    else:
        text = label(item.channel) + one_line(item.text)
    return f"[{start} --> {end}] {text}"


def _tinted(word: Word) -> str:
    text = single_spaced(word.word)
    if not (bare := text.strip()):
        return text
    chance = word.probability
    tint = _RED_UNDERLINED if chance < DOUBTFUL else _YELLOW if chance < SURE else _GREEN
    return text.replace(bare, tint + bare + _PLAIN)
