"""Chinese in one script. Whisper writes simplified or traditional characters as it pleases.

Characters are converted and vocabulary is not, so a text keeps its length and its words' places.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import regex

from whisperdec.errors import OptionError
from whisperdec.options import Options
from whisperdec.records import Segment, Skipped, Word
from whisperdec.tokenizer import Tokenizer
from whisperdec.tokenizer.languages import chinese_subtags

Found = TypeVar("Found", bound=Segment | Skipped)

_HAN = regex.compile(r"\p{Han}+")


class Characters(Enum):
    """A character standard, as an OpenCC conversion. The traditional ones differ in a few forms."""

    SIMPLIFIED = "t2s"
    TAIWAN = "t2tw"
    HONG_KONG = "t2hk"


_USUAL = {"zh": Characters.SIMPLIFIED, "yue": Characters.HONG_KONG}
_TRADITIONAL = {"zh": Characters.TAIWAN, "yue": Characters.HONG_KONG}
_BY_REGION = {"tw": Characters.TAIWAN, "hk": Characters.HONG_KONG, "mo": Characters.HONG_KONG}


@dataclass(frozen=True)
class Orthography:
    """How one call writes Mandarin and Cantonese. Other languages pass through it unchanged."""

    tokenizer: Tokenizer
    characters: dict[str, Characters]
    """The standard to write, by language code."""
    verbatim: Sequence[str]
    """The user's own spellings, which are written as they were typed."""

    @classmethod
    def of(cls, options: Options, tokenizer: Tokenizer) -> Self:
        """The orthography that a language tag asks for, or else that of the prompt and prefix."""
        prefix = (options.prefix or "").strip()
        characters = _like((options.initial_prompt or "") + prefix)
        tagged = {_tagged(*tag) for tag in map(chinese_subtags, options.languages) if tag}
        if len(tagged) > len(dict(tagged)):
            raise OptionError(f"language {options.language!r} asks for two scripts: choose one")
        if not options.bundle.one_chinese_script:
            if tagged:
                raise OptionError(
                    f"the {options.preset} preset cannot choose a Chinese script: give zh"
                )
            return cls(tokenizer, {}, ())
        verbatim = sorted(filter(_HAN.search, [*options.hotwords, prefix]), key=len)
        return cls(tokenizer, characters | dict(tagged), verbatim)

    def text(self, text: str, language: str | None) -> str:
        if language not in self.characters:
            return text
        written = convert(text, self.characters[language])
        for phrase in self.verbatim:
            for match in regex.finditer(regex.escape(fold(phrase)), fold(text)):
                written = written[: match.start()] + phrase + written[match.end() :]
        return written

    def words(self, words: Sequence[Word], language: str | None, before: str = "") -> list[Word]:
        """Convert `words` as one text after `before`, as a character's form depends on context."""
        spellings = [word.word for word in words]
        text = self.text(before + "".join(spellings), language)
        cuts = pairwise(accumulate(map(len, spellings), initial=len(before)))
        return [replace(word, word=text[a:b]) for word, (a, b) in zip(words, cuts, strict=True)]

    def applied(self, found: Found, language: str | None) -> Found:
        """Convert a segment or a skipped span. `language` is used unless it names its own."""
        if not isinstance(found, Segment):
            return replace(found, text=self.text(found.text, language))
        if (text := self.text(found.text, found.language)) == found.text:
            return found
        words = tuple(self.words(found.words, found.language))
        tokens = self.tokenizer.in_place_of(found.tokens, text)
        return replace(found, text=text, words=words, tokens=tokens)


def convert(text: str, characters: Characters) -> str:
    """Text in either script, or in a mix of both, in the given characters."""
    return _HAN.sub(lambda run: _converted(run[0], characters), text)


def fold(text: str) -> str:
    """A form in which both scripts compare equal, however the text is cut into words."""
    return _HAN.sub(lambda run: "".join(map(_folded, run[0])), text)


def spellings(text: str) -> list[str]:
    """The text, and its forms in the other characters."""
    return list(dict.fromkeys([text, *map(partial(convert, text), Characters)]))


def _converted(run: str, characters: Characters) -> str:
    simplified = _opencc(Characters.SIMPLIFIED.value)(run)
    if "著" in simplified:
        # Taiwan writes it for 着 too, and OpenCC tells the two apart only in traditional text.
        resolved = _opencc("tw2s")(_opencc("s2t")(simplified))
        simplified = _merged(simplified, resolved, [each == "著" for each in simplified])
    if characters is Characters.SIMPLIFIED:
        return simplified
    # OpenCC knows phrases by their simplified forms. What was traditional already needs no guess.
    unchanged = [a == b for a, b in zip(run, simplified, strict=True)]
    traditional = _merged(run, _opencc("s2t")(simplified), unchanged)
    return _opencc(characters.value)(_opencc("tw2t")(traditional))


def _merged(old: str, new: str, take_new: Sequence[bool]) -> str:
    return "".join(b if take else a for a, b, take in zip(old, new, take_new, strict=True))


@cache
def _folded(character: str) -> str:
    return _opencc("tw2s")(_opencc("hk2s")(character))


@cache
def _opencc(conversion: str) -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC(conversion).convert


def _like(example: str) -> dict[str, Characters]:
    """The script that more of the example's characters belong to, or each language's usual one."""
    han = "".join(_HAN.findall(example))
    traditional, simplified = (
        sum(a != b for a, b in zip(han, convert(han, other), strict=True))
        for other in (Characters.SIMPLIFIED, Characters.HONG_KONG)
    )
    if traditional == simplified:
        return _USUAL
    return (
        _TRADITIONAL if traditional > simplified else dict.fromkeys(_USUAL, Characters.SIMPLIFIED)
    )


def _tagged(language: str, script: str | None, region: str | None) -> tuple[str, Characters]:
    if script == "hant" or (not script and region in _BY_REGION):
        return language, _BY_REGION.get(region or "", _TRADITIONAL[language])
    return language, Characters.SIMPLIFIED
