"""Text to tokens and back."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Self

import regex

from whisperdec.tokenizer.bpe import merge, spell, unspell
from whisperdec.tokenizer.special import SpecialTokens
from whisperdec.tokenizer.vocabulary import read_vocabulary
from whisperdec.wordbreak import split_words

# GPT-2's pre-tokenizer: no token spans two of these pieces.
_PIECE = regex.compile(r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")

# What speaker tags and notes such as [MUSIC] are written with. Hyphens and apostrophes count
# only after a space, since words hold them too.
_SYMBOLS = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
    *(mark * 2 for mark in "<>-()[]{}♪"),
    *(mark * 3 for mark in "<>-()♪"),
    *("-(", "-[", "('", '("', " -", " '"),
)
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"


class Tokenizer:
    """Whisper's byte-level BPE. It holds no state, so threads can share one."""

    def __init__(self, ids: Mapping[str, int], special: SpecialTokens) -> None:
        self.special = special
        self.blank = ids[spell(" ")]
        self._ids = ids
        self._spellings = sorted(ids, key=ids.__getitem__)

    @classmethod
    def from_folder(cls, folder: Path, vocab_size: int) -> Self:
        """Read a checkpoint's vocab.json or tokenizer.json. A converted file serves as a folder."""
        special = SpecialTokens(vocab_size)
        return cls(read_vocabulary(folder, special.eot), special)

    def encode(self, text: str, *, start: bool = False, leading_space: bool = False) -> list[int]:
        """The tokens of `text`, in which a special token's spelling is text like any other.

        `start` puts the start-of-transcript token first. `leading_space` opens the text with
        exactly one space, as Whisper writes it. A lone surrogate has no UTF-8 form and becomes
        U+FFFD.
        """
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if leading_space and text:
            text = " " + text.lstrip()
        pieces = _PIECE.findall(text)
        merged = {piece: merge(spell(piece), self._ids) for piece in set(pieces)}
        return [*[self.special.sot] * start, *chain.from_iterable(map(merged.__getitem__, pieces))]

    def decode(self, tokens: Iterable[int], *, special: bool = False) -> str:
        """The text of `tokens`, with specials and timestamps dropped or spelled out."""
        data = b"".join(self.token_bytes(token, special=special) for token in tokens)
        return data.decode(errors="replace")

    def in_place_of(self, old: Sequence[int], text: str) -> tuple[int, ...]:
        """The tokens of `text`, between the timestamps that `old` opens and closes with."""
        places = [place for place, token in enumerate(old) if token < self.special.eot]
        return *old[: places[0]], *self.encode(text), *old[places[-1] + 1 :]

    def token_bytes(self, token: int, *, special: bool = False) -> bytes:
        """One token's bytes, which may begin or end inside a character."""
        if not 0 <= token < self.special.vocab_size:
            raise ValueError(f"token {token} is outside the vocabulary")
        if token < self.special.eot:
            return unspell(self._spellings[token])
        return self.special.spelling(token).encode() if special else b""

    def stream(self) -> "StreamDecoder":
        """A decoder for tokens that arrive one by one."""
        return StreamDecoder(self)

    def split_words(self, tokens: Sequence[int], language: str | None) -> list[tuple[str, int]]:
        """Group tokens into words, each given as its text and its number of tokens.

        The texts join to `decode(tokens)`. Words that share a token stay together.
        """
        if not tokens:
            return []
        text = self.decode(tokens)
        word_starts = set(accumulate(map(len, split_words(text, language)[:-1])))
        cuts = {0: 0}  # from an offset in the text to the number of tokens before it
        stream, offset = self.stream(), 0
        for count, token in enumerate(tokens, start=1):
            offset += len(stream.push(token))
            if offset in word_starts and not stream.pending:
                cuts[offset] = count
        edges = [*cuts.items(), (len(text), len(tokens))]
        return [(text[start:end], last - first) for (start, first), (end, last) in pairwise(edges)]

    @cached_property
    def symbol_tokens(self) -> tuple[int, ...]:
        """The tokens to suppress so that the model writes only what is spoken."""
        symbols = (spell(lead + symbol) for symbol in _SYMBOLS for lead in ("", " "))
        signs = (spell(lead + sign) for sign in _MUSIC_SIGNS for lead in ("", " "))
        whole = {self._ids[symbol] for symbol in symbols if symbol in self._ids}
        # A sign may take several tokens. The first is shared only with other such symbols.
        return tuple(sorted(whole | {merge(sign, self._ids)[0] for sign in signs}))


class StreamDecoder:
    """Decodes token by token, holding back a character until its last byte arrives."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")

    @property
    def pending(self) -> bool:
        """Whether the tokens so far end inside a character."""
        return bool(self._utf8.getstate()[0])

    def push(self, token: int) -> str:
        """The text that this token completes."""
        return self._utf8.decode(self._tokenizer.token_bytes(token))

    def finish(self) -> str:
        """U+FFFD if the last character was never completed, or else nothing."""
        return self._utf8.decode(b"", final=True)
