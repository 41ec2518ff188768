"""Spelling words in the letters that a CTC checkpoint knows."""

import unicodedata
from collections.abc import Mapping

SEPARATOR = "|"
READ_ALOUD = "&@#%"
"""Characters that Unicode counts as punctuation, but that are spoken as words."""


class Alphabet:
    def __init__(self, ids: Mapping[str, int], blank: int) -> None:
        self.blank = blank
        self._ids = {letter: id for letter, id in ids.items() if id != blank}
        self.separator = [self._ids.pop(SEPARATOR)] if SEPARATOR in self._ids else []
        """What the checkpoint writes between words, if anything."""

    def spell(self, word: str) -> list[int]:
        """The word's letters, or none if a part of it that is spoken cannot be written."""
        letters = []
        for character in unicodedata.normalize("NFKC", word).replace("’", "'").strip():
            if known := self._letters(character):
                letters += known
            elif character in READ_ALOUD or unicodedata.category(character)[0] in "LNS":
                return []
        return letters

    def _letters(self, character: str) -> list[int]:
        """The ids that spell a character, in either case and, failing that, without its accent."""
        bare = unicodedata.normalize("NFD", character).rstrip(_ACCENTS)
        for form in (character, bare):
            for cased in (form, form.lower(), form.upper()):
                if all(letter in self._ids for letter in cased):
                    return [self._ids[letter] for letter in cased]
        return []


_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
