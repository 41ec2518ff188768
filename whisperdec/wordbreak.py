"""Where words begin and sentences end, in any script. Used for word times and subtitles."""

from functools import cache

import regex

_MARK = r"[\p{P}--[&@\#]]"  # The three left out are read aloud.
_OPENING = r"[\p{Ps}\p{Pi}¿¡]"
# Marks that separate two words with no space: full-width ones, the em dash, Tibetan's syllable dot.
_PARTING = r"[[\p{P}&&[\p{ea=Wide}\p{ea=Fullwidth}]]—་]"
_UNSPACED_SCRIPTS = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Thai and Lao vowels written before their consonant.
_PREFIX = r"\p{Logical_Order_Exception}"
# Small kana, marks of length and repetition, and Thai and Lao vowels written after a consonant.
_SUFFIX = r"[\p{lb=CJ}\p{lb=NS}ะาๆະາໆ]"
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]\W*$")


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text))


def split_words(text: str, language: str | None = None) -> list[str]:
    """Split `text` into words with their leading spaces and punctuation, losing no character.

    In scripts written without spaces, each character with its marks counts as a word.
    """
    # Korean puts spaces between words even where it writes them in Han characters.
    scripts = _UNSPACED_SCRIPTS if language == "ko" else _UNSPACED_SCRIPTS + r"\p{Han}"
    return _word_pattern(scripts).findall(text)


@cache
def _word_pattern(unspaced_scripts: str) -> "regex.Pattern[str]":
    unspaced = rf"[\p{{L}}&&[{unspaced_scripts}]]"
    return regex.compile(
        rf"""
        (?!\Z) [\s{_MARK}]*+                        # the marks that the last word left
        (?: {_PREFIX}? (?={unspaced}) \X (?: (?={_SUFFIX}) \X )*+
          | (?: (?! \s | {_PARTING} | {_OPENING}?{unspaced} ) \X )*+
        )
        (?: (?=[{_MARK}--{_OPENING}]) \X            # closing marks
          | \s++ [{_MARK}--[{_OPENING}\-]]++ (?!\S) # also set off by spaces, as in French
        )*+
        (?: [\s{_MARK}]++ \Z )?                     # and whatever no word follows
        """,
        regex.VERSION1 | regex.VERBOSE,
    )
