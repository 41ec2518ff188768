"""The timed lines printed while a recording is transcribed."""

from whisperdec.export.confidence import DOUBTFUL, SURE
from whisperdec.records import Segment, Word
from whisperdec.subtitles.clock import clock, milliseconds
from whisperdec.subtitles.labels import label_of, prefix
from whisperdec.subtitles.text import current_words, one_line, single_spaced

# Colours from the terminal's palette, so that they suit its background. Doubtful words are also
# underlined, for those who cannot tell red from green.
_GREEN, _YELLOW, _RED_UNDERLINED, _PLAIN = "\x1b[32m", "\x1b[33m", "\x1b[31;4m", "\x1b[0m"


def timed_line(item: Segment | Word, color: bool = False) -> str:
    """`[00:00.000 --> 00:04.000] text`, with hours only once there are any."""
    start, end = (clock(milliseconds(t)).removeprefix("00:") for t in (item.start, item.end))
    if isinstance(item, Word):
        text = (_tinted(item) if color else single_spaced(item.word)).strip()
    elif color and (words := current_words(item)):
        text = prefix(label_of(item)) + " ".join("".join(map(_tinted, words)).split())
    else:
        text = prefix(label_of(item)) + one_line(item.text)
    return f"[{start} --> {end}] {text}"


def _tinted(word: Word) -> str:
    text = single_spaced(word.word)
    if not (bare := text.strip()):
        return text
    return text.replace(bare, _color(word.probability) + bare + _PLAIN)


def _color(probability: float) -> str:
    return _RED_UNDERLINED if probability < DOUBTFUL else _YELLOW if probability < SURE else _GREEN
