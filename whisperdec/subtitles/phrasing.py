"""How much a break between two pieces of text disturbs a reader."""

from enum import IntEnum

import regex

from whisperdec.subtitles.pieces import Piece
from whisperdec.wordbreak import ends_sentence


class Break(IntEnum):
    """The kinds of place where a cue or a line can break. Each value is the cost of a break."""

    SENTENCE = -1  # Worth a new cue even when the text would fit.
    CLAUSE = 2
    PHRASE = 5
    WORD = 8
    TIGHT = 14  # Between words that belong together, or where there is no space.


_CLAUSE_PAUSE = 0.3  # seconds of silence that mark a clause as well as a comma does

_CLAUSE_END = regex.compile(r"[\p{Terminal_Punctuation}…—–)]\W*$")
_TITLE_OR_INITIAL = regex.compile(r"\W*(?:Mrs?|Ms|Dr|Prof|St|Sra?|Mme|vs|[A-HJ-Z])\.")
# Particles and endings are written in hiragana, so a Japanese phrase tends to end with them.
_JAPANESE_PHRASE_EDGE = regex.compile(r"\p{Hiragana}[\p{Han}\p{Katakana}\p{Latin}\d\p{Ps}]")

# English words that open a phrase, and those that belong with the word after them.
_CONJUNCTIONS = "and but or so because that which who when where while if although unless"
_PREPOSITIONS = "of to in on at for with from by into about as than after before"
_DETERMINERS = "a an the my your his its our their"
_SUBJECTS = "i he she we they"
_PHRASE_OPENERS = frozenset(f"{_CONJUNCTIONS} {_PREPOSITIONS}".split())
_KEPT_WITH_NEXT = _PHRASE_OPENERS | frozenset(f"{_DETERMINERS} {_SUBJECTS}".split())


def break_between(before: Piece, after: Piece) -> Break:
    if _TITLE_OR_INITIAL.fullmatch(before.text):
        return Break.TIGHT
    if ends_sentence(before.text) and not after.text[0].islower():
        return Break.SENTENCE
    if _CLAUSE_END.search(before.text) or after.start - before.end >= _CLAUSE_PAUSE:
        return Break.CLAUSE
    if before.text.lower() in _KEPT_WITH_NEXT:
        return Break.TIGHT
    if before.segment != after.segment or after.text.lower() in _PHRASE_OPENERS:
        return Break.PHRASE
    if after.space:
        return Break.WORD
    edge = before.text[-1] + after.text[0]
    if _JAPANESE_PHRASE_EDGE.match(edge):
        return Break.PHRASE
    return Break.TIGHT
